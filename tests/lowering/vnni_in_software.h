/* VNNI's two instructions in plain AVX-512, for a CPU that lacks them. */
#include <immintrin.h>

static inline __m512i dot_words(__m512i sum, __m512i a, __m512i b)
{
    return _mm512_add_epi32(sum, _mm512_madd_epi16(a, b));
}

static inline __m512i dot_bytes(__m512i sum, __m512i unsigned_bytes, __m512i signed_bytes)
{
    __m512i low = _mm512_and_si512(unsigned_bytes, _mm512_set1_epi16(255));
    sum = dot_words(sum, low, _mm512_srai_epi16(_mm512_slli_epi16(signed_bytes, 8), 8));
    return dot_words(sum, _mm512_srli_epi16(unsigned_bytes, 8), _mm512_srai_epi16(signed_bytes, 8));
}

#define _mm512_dpwssd_epi32 dot_words
#define _mm512_dpbusd_epi32 dot_bytes
