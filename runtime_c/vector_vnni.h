/* AVX-512 VNNI. */
#include <immintrin.h>

AOT_INLINE aot_vi aot_vi_dot2(aot_vi a, aot_vi b, aot_vi sum) { return aot_vi_settled(_mm512_dpwssd_epi32(sum, a, b)); }

/* Each lane holds four uint8 of `a` and four int8 of `b`, whose products it sums. */
AOT_INLINE aot_vi aot_vi_dot4(aot_vi a, aot_vi b, aot_vi sum) { return aot_vi_settled(_mm512_dpbusd_epi32(sum, a, b)); }
AOT_INLINE aot_vi aot_vi_load_i8x4(const int8_t *p) { return _mm512_loadu_si512(p); }
