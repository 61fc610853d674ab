/* Eight floats in plain C, written so that a compiler can keep them in its own vectors. */
#include <math.h>

#define AOT_LANES 8

typedef struct { float lane[AOT_LANES]; } aot_vf;

#define AOT_EACH_LANE(value) \
    aot_vf result; \
    for (int i = 0; i < AOT_LANES; i++) result.lane[i] = value; \
    return result

AOT_INLINE aot_vf aot_vf_splat(float x) { AOT_EACH_LANE(x); }
AOT_INLINE aot_vf aot_vf_load(const float *p) { AOT_EACH_LANE(p[i]); }
AOT_INLINE aot_vf aot_vf_load_n(const float *p, int n) { AOT_EACH_LANE(i < n ? p[i] : 0); }
AOT_INLINE aot_vf aot_vf_add(aot_vf a, aot_vf b) { AOT_EACH_LANE(a.lane[i] + b.lane[i]); }
AOT_INLINE aot_vf aot_vf_mul(aot_vf a, aot_vf b) { AOT_EACH_LANE(a.lane[i] * b.lane[i]); }
AOT_INLINE aot_vf aot_vf_fma(aot_vf a, aot_vf b, aot_vf sum) { AOT_EACH_LANE(aot_fmaf(a.lane[i], b.lane[i], sum.lane[i])); }
AOT_INLINE aot_vf aot_vf_at_least(aot_vf x, aot_vf low) { AOT_EACH_LANE(x.lane[i] < low.lane[i] ? low.lane[i] : x.lane[i]); }
AOT_INLINE aot_vf aot_vf_at_most(aot_vf x, aot_vf high) { AOT_EACH_LANE(x.lane[i] > high.lane[i] ? high.lane[i] : x.lane[i]); }
AOT_INLINE void aot_vf_store_n(float *p, aot_vf x, int n) { for (int i = 0; i < n; i++) p[i] = x.lane[i]; }
AOT_INLINE void aot_vf_store(float *p, aot_vf x) { aot_vf_store_n(p, x, AOT_LANES); }
