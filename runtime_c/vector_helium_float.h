/* Helium's float instructions, which take subnormal numbers as zero. */
#include <arm_mve.h>

typedef float32x4_t aot_vf;

AOT_INLINE aot_vf aot_vf_splat(float x) { return vdupq_n_f32(x); }
AOT_INLINE aot_vf aot_vf_load(const float *p) { AOT_IN_MEMORY(floats, aot_vf, *p); return *(const floats *)p; }
AOT_INLINE void aot_vf_store(float *p, aot_vf x) { AOT_IN_MEMORY(floats, aot_vf, *p); *(floats *)p = x; }
AOT_INLINE aot_vf aot_vf_add(aot_vf a, aot_vf b) { return vaddq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_sub(aot_vf a, aot_vf b) { return vsubq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_mul(aot_vf a, aot_vf b) { return vmulq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_div(aot_vf a, aot_vf b) { return a / b; }
AOT_INLINE aot_vf aot_vf_fma(aot_vf a, aot_vf b, aot_vf sum) { return vfmaq_f32(sum, a, b); }
AOT_INLINE aot_vf aot_vf_round(aot_vf x) { return vrndnq_f32(x); }
AOT_INLINE aot_vf aot_vf_floor(aot_vf x) { return vrndmq_f32(x); }
AOT_INLINE aot_vf aot_vf_ceil(aot_vf x) { return vrndpq_f32(x); }
AOT_INLINE aot_vf aot_vf_trunc(aot_vf x) { return vrndq_f32(x); }
AOT_INLINE aot_vf aot_vf_where(aot_vm m, aot_vf a, aot_vf b) { return vpselq_f32(a, b, m); }
AOT_INLINE aot_vi aot_vf_to_int(aot_vf x) { return vcvtq_s32_f32(x); }
AOT_INLINE aot_vi aot_vf_bits(aot_vf x) { return (aot_vi)x; }
AOT_INLINE aot_vf aot_vi_to_float(aot_vi x) { return vcvtq_f32_s32(x); }
AOT_INLINE aot_vf aot_vi_as_float(aot_vi x) { return (aot_vf)x; }
AOT_INLINE aot_vf aot_vf_add_lanes(aot_vf x) { return vdupq_n_f32((x[0] + x[1]) + (x[2] + x[3])); }
AOT_INLINE aot_vf aot_vf_max_lanes(aot_vf x) { return vdupq_n_f32(aot_maxf(aot_maxf(x[0], x[1]), aot_maxf(x[2], x[3]))); }
AOT_INLINE aot_vf aot_vf_min_lanes(aot_vf x) { return vdupq_n_f32(aot_minf(aot_minf(x[0], x[1]), aot_minf(x[2], x[3]))); }

/* GNU as 2.40 misplaces the register numbers in `vcvtb`, which is harmless for q0. */
AOT_INLINE aot_vf aot_vf_load_f16(const uint16_t *p)
{
    aot_vf x;
    __asm__("vldrh.u32 q0, [%1]\n\tvcvtb.f32.f16 q0, q0\n\tvmov %q0, q0"
            : "=w"(x) : "l"(p), "m"(*(const uint16_t (*)[4])p) : "d0", "d1");
    return x;
}

/* clang gets NaN wrong where it can see that a vector is compared with a scalar, or with itself. */
#ifdef __clang__
#define AOT_HIDE(a, b) __asm__("" : "+w"(a), "+w"(b))
#else
#define AOT_HIDE(a, b)
#endif

AOT_INLINE aot_vm aot_vf_eq(aot_vf a, aot_vf b) { AOT_HIDE(a, b); return vcmpeqq_f32(a, b); }

/* Helium's own "less" holds for NaN. */
AOT_INLINE aot_vm aot_vf_lt(aot_vf a, aot_vf b) { AOT_HIDE(a, b); return vcmpgtq_f32(b, a); }
AOT_INLINE aot_vm aot_vf_le(aot_vf a, aot_vf b) { AOT_HIDE(a, b); return vcmpgeq_f32(b, a); }

/* NaN wins, which it does not in `vmaxnm`. */
AOT_INLINE aot_vf aot_vf_at_least(aot_vf x, aot_vf low) { return aot_vf_where(aot_vf_lt(x, low), low, x); }
AOT_INLINE aot_vf aot_vf_at_most(aot_vf x, aot_vf high) { return aot_vf_where(aot_vf_lt(high, x), high, x); }
AOT_INLINE aot_vf aot_vf_max(aot_vf a, aot_vf b) { return aot_vf_where(aot_vf_eq(b, b), aot_vf_at_least(a, b), b); }
AOT_INLINE aot_vf aot_vf_min(aot_vf a, aot_vf b) { return aot_vf_where(aot_vf_eq(b, b), aot_vf_at_most(a, b), b); }
