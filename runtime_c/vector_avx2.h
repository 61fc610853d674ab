/* AVX2, with FMA and F16C. */
#include <immintrin.h>

#define AOT_LANES 8

typedef __m256 aot_vf;

typedef __m256i aot_vi;

typedef __m256 aot_vm;

/* All bits set in the first n lanes. */
AOT_INLINE aot_vi aot_vi_lane_mask(int n) { return _mm256_setr_epi32(-(0 < n), -(1 < n), -(2 < n), -(3 < n), -(4 < n), -(5 < n), -(6 < n), -(7 < n)); }

AOT_INLINE aot_vm aot_vm_and(aot_vm a, aot_vm b) { return _mm256_and_ps(a, b); }
AOT_INLINE aot_vm aot_vm_or(aot_vm a, aot_vm b) { return _mm256_or_ps(a, b); }
AOT_INLINE aot_vm aot_vm_xor(aot_vm a, aot_vm b) { return _mm256_xor_ps(a, b); }
AOT_INLINE aot_vm aot_vm_not(aot_vm a) { return _mm256_xor_ps(a, _mm256_castsi256_ps(_mm256_set1_epi32(-1))); }

AOT_INLINE aot_vf aot_vf_splat(float x) { return _mm256_set1_ps(x); }
AOT_INLINE aot_vf aot_vf_load(const float *p) { return _mm256_loadu_ps(p); }
AOT_INLINE aot_vf aot_vf_load_f16(const uint16_t *p) { return _mm256_cvtph_ps(_mm_loadu_si128((const void *)p)); }
AOT_INLINE aot_vf aot_vf_load_n(const float *p, int n) { return _mm256_maskload_ps(p, aot_vi_lane_mask(n)); }
AOT_INLINE void aot_vf_store(float *p, aot_vf x) { _mm256_storeu_ps(p, x); }
AOT_INLINE void aot_vf_store_f16(uint16_t *p, aot_vf x) { _mm_storeu_si128((void *)p, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
AOT_INLINE aot_vf aot_vf_round_f16(aot_vf x) { return _mm256_cvtph_ps(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
AOT_INLINE aot_vf aot_vf_add(aot_vf a, aot_vf b) { return _mm256_add_ps(a, b); }
AOT_INLINE aot_vf aot_vf_sub(aot_vf a, aot_vf b) { return _mm256_sub_ps(a, b); }
AOT_INLINE aot_vf aot_vf_mul(aot_vf a, aot_vf b) { return _mm256_mul_ps(a, b); }
AOT_INLINE aot_vf aot_vf_div(aot_vf a, aot_vf b) { return _mm256_div_ps(a, b); }
AOT_INLINE aot_vf aot_vf_fma(aot_vf a, aot_vf b, aot_vf sum) { return _mm256_fmadd_ps(a, b, sum); }
AOT_INLINE aot_vf aot_vf_sqrt(aot_vf x) { return _mm256_sqrt_ps(x); }
AOT_INLINE aot_vf aot_vf_round(aot_vf x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT); }
AOT_INLINE aot_vf aot_vf_floor(aot_vf x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEG_INF); }
AOT_INLINE aot_vf aot_vf_ceil(aot_vf x) { return _mm256_round_ps(x, _MM_FROUND_TO_POS_INF); }
AOT_INLINE aot_vf aot_vf_trunc(aot_vf x) { return _mm256_round_ps(x, _MM_FROUND_TO_ZERO); }
AOT_INLINE aot_vm aot_vf_eq(aot_vf a, aot_vf b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
AOT_INLINE aot_vm aot_vf_lt(aot_vf a, aot_vf b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
AOT_INLINE aot_vm aot_vf_le(aot_vf a, aot_vf b) { return _mm256_cmp_ps(a, b, _CMP_LE_OQ); }
AOT_INLINE aot_vf aot_vf_where(aot_vm m, aot_vf a, aot_vf b) { return _mm256_blendv_ps(b, a, m); }
AOT_INLINE aot_vi aot_vf_to_int(aot_vf x) { return _mm256_cvttps_epi32(x); }
AOT_INLINE aot_vi aot_vf_bits(aot_vf x) { return _mm256_castps_si256(x); }

/* The first few floats, repeated. */
AOT_INLINE aot_vf aot_vf_splatx2(const float *p) { double pair; AOT_MEMCPY(&pair, p, sizeof pair); return _mm256_castpd_ps(_mm256_set1_pd(pair)); }
AOT_INLINE aot_vf aot_vf_splatx4(const float *p) { __m128 four = _mm_loadu_ps(p); return _mm256_set_m128(four, four); }
AOT_INLINE aot_vf aot_vf_splatx8(const float *p) { return _mm256_loadu_ps(p); }

/* Swaps the second and the third quarter. That puts in order the result of a shuffle that stays within 128 bits. */
AOT_INLINE aot_vf aot_vf_swap_middle(aot_vf x) { return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(x), 0xd8)); }

/* Of the lanes of `a` followed by those of `b`: every other one, and the two halves interleaved. */
AOT_INLINE aot_vf aot_vf_even(aot_vf a, aot_vf b) { return aot_vf_swap_middle(_mm256_shuffle_ps(a, b, 0x88)); }
AOT_INLINE aot_vf aot_vf_odd(aot_vf a, aot_vf b) { return aot_vf_swap_middle(_mm256_shuffle_ps(a, b, 0xdd)); }
AOT_INLINE aot_vf aot_vf_zip_low(aot_vf a, aot_vf b) { return _mm256_unpacklo_ps(aot_vf_swap_middle(a), aot_vf_swap_middle(b)); }
AOT_INLINE aot_vf aot_vf_zip_high(aot_vf a, aot_vf b) { return _mm256_unpackhi_ps(aot_vf_swap_middle(a), aot_vf_swap_middle(b)); }
AOT_INLINE aot_vf aot_vf_add_pairs(aot_vf a, aot_vf b) { return aot_vf_swap_middle(_mm256_hadd_ps(a, b)); }

/* The instruction gives its second operand if either is NaN. */
AOT_INLINE aot_vf aot_vf_at_least(aot_vf x, aot_vf low) { return _mm256_max_ps(low, x); }
AOT_INLINE aot_vf aot_vf_at_most(aot_vf x, aot_vf high) { return _mm256_min_ps(high, x); }

/* NaN wins: the instruction passes on that of `a`, and for that of `b` the comparison sets all bits. */
AOT_INLINE aot_vf aot_vf_max(aot_vf a, aot_vf b) { return _mm256_or_ps(_mm256_max_ps(b, a), _mm256_cmp_ps(b, b, _CMP_UNORD_Q)); }
AOT_INLINE aot_vf aot_vf_min(aot_vf a, aot_vf b) { return _mm256_or_ps(_mm256_min_ps(b, a), _mm256_cmp_ps(b, b, _CMP_UNORD_Q)); }

#define AOT_OVER_FLOATS(combine, x) \
    x = combine(x, _mm256_permute2f128_ps(x, x, 1)); \
    x = combine(x, _mm256_permute_ps(x, 0x4e)); \
    return combine(x, _mm256_permute_ps(x, 0xb1))

#define AOT_OVER_INTEGERS(combine, x) \
    x = combine(x, _mm256_permute2x128_si256(x, x, 1)); \
    x = combine(x, _mm256_shuffle_epi32(x, 0x4e)); \
    return combine(x, _mm256_shuffle_epi32(x, 0xb1))

AOT_INLINE aot_vf aot_vf_add_lanes(aot_vf x) { AOT_OVER_FLOATS(aot_vf_add, x); }
AOT_INLINE aot_vf aot_vf_max_lanes(aot_vf x) { AOT_OVER_FLOATS(aot_vf_max, x); }
AOT_INLINE aot_vf aot_vf_min_lanes(aot_vf x) { AOT_OVER_FLOATS(aot_vf_min, x); }
AOT_INLINE aot_vi aot_vi_add_lanes(aot_vi x) { AOT_OVER_INTEGERS(aot_vi_add, x); }
AOT_INLINE aot_vi aot_vi_max_lanes(aot_vi x) { AOT_OVER_INTEGERS(aot_vi_max, x); }

AOT_INLINE aot_vi aot_vi_splat(int32_t x) { return _mm256_set1_epi32(x); }
AOT_INLINE aot_vi aot_vi_load(const int32_t *p) { return _mm256_loadu_si256((const void *)p); }
AOT_INLINE aot_vi aot_vi_load_i16(const int16_t *p) { return _mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)p)); }
AOT_INLINE aot_vi aot_vi_load_u16(const uint16_t *p) { return _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)p)); }
AOT_INLINE aot_vi aot_vi_load_i8(const int8_t *p) { return _mm256_cvtepi8_epi32(_mm_loadu_si64(p)); }
AOT_INLINE aot_vi aot_vi_load_u8(const uint8_t *p) { return _mm256_cvtepu8_epi32(_mm_loadu_si64(p)); }
AOT_INLINE aot_vi aot_vi_load_n(const int32_t *p, int n) { return _mm256_maskload_epi32(p, aot_vi_lane_mask(n)); }
AOT_INLINE void aot_vi_store(int32_t *p, aot_vi x) { _mm256_storeu_si256((void *)p, x); }
AOT_INLINE aot_vi aot_vi_lookup(const int32_t *table, aot_vi i) { return _mm256_i32gather_epi32((const int *)table, i, 4); }
AOT_INLINE aot_vi aot_vi_add(aot_vi a, aot_vi b) { return _mm256_add_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_sub(aot_vi a, aot_vi b) { return _mm256_sub_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_mul(aot_vi a, aot_vi b) { return _mm256_mullo_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_min(aot_vi a, aot_vi b) { return _mm256_min_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_max(aot_vi a, aot_vi b) { return _mm256_max_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_and(aot_vi a, aot_vi b) { return _mm256_and_si256(a, b); }
AOT_INLINE aot_vi aot_vi_or(aot_vi a, aot_vi b) { return _mm256_or_si256(a, b); }
AOT_INLINE aot_vi aot_vi_xor(aot_vi a, aot_vi b) { return _mm256_xor_si256(a, b); }
AOT_INLINE aot_vi aot_vi_shl(aot_vi x, uint8_t n) { return _mm256_slli_epi32(x, n); }
AOT_INLINE aot_vi aot_vi_shr(aot_vi x, uint8_t n) { return _mm256_srai_epi32(x, n); }
AOT_INLINE aot_vi aot_vi_shl_each(aot_vi x, aot_vi n) { return _mm256_sllv_epi32(x, n); }
AOT_INLINE aot_vi aot_vi_shr_each(aot_vi x, aot_vi n) { return _mm256_srav_epi32(x, n); }
AOT_INLINE aot_vm aot_vi_eq(aot_vi a, aot_vi b) { return _mm256_castsi256_ps(_mm256_cmpeq_epi32(a, b)); }
AOT_INLINE aot_vm aot_vi_lt(aot_vi a, aot_vi b) { return _mm256_castsi256_ps(_mm256_cmpgt_epi32(b, a)); }
AOT_INLINE aot_vi aot_vi_where(aot_vm m, aot_vi a, aot_vi b) { return aot_vf_bits(aot_vf_where(m, aot_vi_as_float(a), aot_vi_as_float(b))); }
AOT_INLINE aot_vf aot_vi_to_float(aot_vi x) { return _mm256_cvtepi32_ps(x); }
AOT_INLINE aot_vf aot_vi_as_float(aot_vi x) { return _mm256_castsi256_ps(x); }

AOT_INLINE void aot_vi_store_i16(int16_t *p, aot_vi x)
{
    x = _mm256_shuffle_epi8(x, _mm256_set1_epi64x(0x0d0c090805040100));
    _mm_storeu_si128((void *)p, _mm256_castsi256_si128(_mm256_permute4x64_epi64(x, 8)));
}

AOT_INLINE void aot_vi_store_i8(int8_t *p, aot_vi x)
{
    x = _mm256_shuffle_epi8(x, _mm256_set1_epi32(0x0c080400));
    _mm_storeu_si64(p, _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(x, _mm256_set1_epi64x(4LL << 32))));
}

AOT_INLINE aot_vi aot_vi_mulhi(aot_vi a, aot_vi b)
{
    aot_vi odd = _mm256_mul_epi32(_mm256_srli_epi64(a, 32), _mm256_srli_epi64(b, 32));
    return _mm256_blend_epi32(_mm256_shuffle_epi32(_mm256_mul_epi32(a, b), 0xf5), odd, 0xaa);
}

/* Each lane holds two int16, whose products it sums. */
AOT_INLINE aot_vi aot_vi_dot2(aot_vi a, aot_vi b, aot_vi sum) { return aot_vi_barrier(_mm256_add_epi32(_mm256_madd_epi16(a, b), sum)); }
AOT_INLINE aot_vi aot_vi_load_i16x2(const int16_t *p) { return _mm256_loadu_si256((const void *)p); }
AOT_INLINE aot_vi aot_vi_load_i8x2(const int8_t *p) { return _mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)p)); }

/* Keeps the compiler from regrouping a chain of integer sums, which would cost registers. */
AOT_INLINE aot_vi aot_vi_barrier(aot_vi x)
{
#ifdef __GNUC__
    __asm__("" : "+x"(x));
#endif
    return x;
}
