/* VNNI's two instructions in plain AVX2 or AVX-512, for a CPU that lacks them. */
#include <immintrin.h>

#ifdef __AVX512F__
typedef __m512i vector;
#define WIDEST(name) _mm512_##name
#define _mm512_dpwssd_epi32 dot_words
#define _mm512_dpbusd_epi32 dot_bytes
#else
typedef __m256i vector;
#define WIDEST(name) _mm256_##name
#define _mm256_dpwssd_avx_epi32 dot_words
#define _mm256_dpbusd_avx_epi32 dot_bytes
#endif

static inline vector dot_words(vector sum, vector a, vector b)
{
    return WIDEST(add_epi32)(sum, WIDEST(madd_epi16)(a, b));
}

static inline vector dot_bytes(vector sum, vector unsigned_bytes, vector signed_bytes)
{
    vector low = WIDEST(srli_epi16)(WIDEST(slli_epi16)(unsigned_bytes, 8), 8);
    sum = dot_words(sum, low, WIDEST(srai_epi16)(WIDEST(slli_epi16)(signed_bytes, 8), 8));
    return dot_words(sum, WIDEST(srli_epi16)(unsigned_bytes, 8), WIDEST(srai_epi16)(signed_bytes, 8));
}
