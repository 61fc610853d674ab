/* AVX-VNNI, which is VNNI at 256 bits and needs no AVX-512. */
#include <immintrin.h>

AOT_INLINE aot_vi aot_vi_dot2(aot_vi a, aot_vi b, aot_vi sum) { return aot_vi_barrier(_mm256_dpwssd_avx_epi32(sum, a, b)); }

/* Each lane holds four uint8 of `a` and four int8 of `b`, whose products it sums. */
AOT_INLINE aot_vi aot_vi_dot4(aot_vi a, aot_vi b, aot_vi sum) { return aot_vi_barrier(_mm256_dpbusd_avx_epi32(sum, a, b)); }
AOT_INLINE aot_vi aot_vi_splat_u8x8(const uint8_t *p) { int64_t eight; AOT_MEMCPY(&eight, p, sizeof eight); return _mm256_set1_epi64x(eight); }
AOT_INLINE aot_vi aot_vi_splat_u8x16(const uint8_t *p) { return _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)p)); }
AOT_INLINE aot_vi aot_vi_load_i8x4(const int8_t *p) { return _mm256_loadu_si256((const void *)p); }
