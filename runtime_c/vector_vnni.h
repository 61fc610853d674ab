/* AVX-512 VNNI. */
#include <immintrin.h>

AOT_INLINE aot_vi aot_vi_dot2(aot_vi a, aot_vi b, aot_vi sum) { return aot_vi_barrier(_mm512_dpwssd_epi32(sum, a, b)); }

/* Each lane holds four uint8 of `a` and four int8 of `b`, whose products it sums. */
AOT_INLINE aot_vi aot_vi_dot4(aot_vi a, aot_vi b, aot_vi sum) { return aot_vi_barrier(_mm512_dpbusd_epi32(sum, a, b)); }
AOT_INLINE aot_vi aot_vi_splat_u8x8(const uint8_t *p) { int64_t eight; AOT_MEMCPY(&eight, p, sizeof eight); return _mm512_set1_epi64(eight); }
AOT_INLINE aot_vi aot_vi_splat_u8x16(const uint8_t *p) { return _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)p)); }
AOT_INLINE aot_vi aot_vi_load_i8x4(const int8_t *p) { return _mm512_loadu_si512(p); }
