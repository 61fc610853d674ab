/* AVX-512 F, BW, DQ and VL. */
#include <immintrin.h>

#define AOT_LANES 16

typedef __m512 aot_vf;

typedef __m512i aot_vi;

typedef __mmask16 aot_vm;

AOT_INLINE aot_vm aot_vm_first_n(int n) { return (aot_vm)((1 << n) - 1); }
AOT_INLINE aot_vm aot_vm_and(aot_vm a, aot_vm b) { return _kand_mask16(a, b); }
AOT_INLINE aot_vm aot_vm_or(aot_vm a, aot_vm b) { return _kor_mask16(a, b); }
AOT_INLINE aot_vm aot_vm_xor(aot_vm a, aot_vm b) { return _kxor_mask16(a, b); }
AOT_INLINE aot_vm aot_vm_not(aot_vm a) { return _knot_mask16(a); }

AOT_INLINE aot_vf aot_vf_splat(float x) { return _mm512_set1_ps(x); }
AOT_INLINE aot_vf aot_vf_load(const float *p) { return _mm512_loadu_ps(p); }
AOT_INLINE aot_vf aot_vf_load_f16(const uint16_t *p) { return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)p)); }
AOT_INLINE void aot_vf_store(float *p, aot_vf x) { _mm512_storeu_ps(p, x); }
AOT_INLINE void aot_vf_store_f16(uint16_t *p, aot_vf x) { _mm256_storeu_si256((void *)p, _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT)); }
AOT_INLINE aot_vf aot_vf_round_f16(aot_vf x) { return _mm512_cvtph_ps(_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT)); }
AOT_INLINE aot_vf aot_vf_add(aot_vf a, aot_vf b) { return _mm512_add_ps(a, b); }
AOT_INLINE aot_vf aot_vf_sub(aot_vf a, aot_vf b) { return _mm512_sub_ps(a, b); }
AOT_INLINE aot_vf aot_vf_mul(aot_vf a, aot_vf b) { return _mm512_mul_ps(a, b); }
AOT_INLINE aot_vf aot_vf_div(aot_vf a, aot_vf b) { return _mm512_div_ps(a, b); }
AOT_INLINE aot_vf aot_vf_fma(aot_vf a, aot_vf b, aot_vf sum) { return _mm512_fmadd_ps(a, b, sum); }
AOT_INLINE aot_vf aot_vf_sqrt(aot_vf x) { return _mm512_sqrt_ps(x); }
AOT_INLINE aot_vf aot_vf_scale(aot_vf x, aot_vf n) { return _mm512_scalef_ps(x, n); }
AOT_INLINE aot_vf aot_vf_round(aot_vf x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT); }
AOT_INLINE aot_vf aot_vf_floor(aot_vf x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF); }
AOT_INLINE aot_vf aot_vf_ceil(aot_vf x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_POS_INF); }
AOT_INLINE aot_vf aot_vf_trunc(aot_vf x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_ZERO); }
AOT_INLINE aot_vm aot_vf_eq(aot_vf a, aot_vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
AOT_INLINE aot_vm aot_vf_lt(aot_vf a, aot_vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
AOT_INLINE aot_vm aot_vf_le(aot_vf a, aot_vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
AOT_INLINE aot_vf aot_vf_where(aot_vm m, aot_vf a, aot_vf b) { return _mm512_mask_blend_ps(m, b, a); }
AOT_INLINE aot_vi aot_vf_to_int(aot_vf x) { return _mm512_cvttps_epi32(x); }
AOT_INLINE aot_vi aot_vf_bits(aot_vf x) { return _mm512_castps_si512(x); }
AOT_INLINE aot_vf aot_vf_add_lanes(aot_vf x) { return _mm512_set1_ps(_mm512_reduce_add_ps(x)); }

/* Narrow accesses cross fewer cache lines, and only unmasked stores can be forwarded to loads. */
AOT_INLINE aot_vf aot_vf_load_n(const float *p, int n)
{
    if (n > 8) return _mm512_maskz_loadu_ps(aot_vm_first_n(n), p);
    if (n > 4) return _mm512_zextps256_ps512(n == 8 ? _mm256_loadu_ps(p) : _mm256_maskz_loadu_ps((__mmask8)aot_vm_first_n(n), p));
    return _mm512_zextps128_ps512(n == 4 ? _mm_loadu_ps(p) : n == 1 ? _mm_load_ss(p) : _mm_maskz_loadu_ps((__mmask8)aot_vm_first_n(n), p));
}

AOT_INLINE void aot_vf_store_n(float *p, aot_vf x, int n)
{
    if (n == 1) _mm_store_ss(p, _mm512_castps512_ps128(x));
    else if (n == 2) _mm_storeu_si64(p, _mm_castps_si128(_mm512_castps512_ps128(x)));
    else if (n == 4) _mm_storeu_ps(p, _mm512_castps512_ps128(x));
    else if (n == 8) _mm256_storeu_ps(p, _mm512_castps512_ps256(x));
    else if (n < 8) _mm256_mask_storeu_ps(p, (__mmask8)aot_vm_first_n(n), _mm512_castps512_ps256(x));
    else _mm512_mask_storeu_ps(p, aot_vm_first_n(n), x);
}

/* The first few floats, repeated. */
AOT_INLINE aot_vf aot_vf_splatx2(const float *p) { double pair; AOT_MEMCPY(&pair, p, sizeof pair); return _mm512_castpd_ps(_mm512_set1_pd(pair)); }
AOT_INLINE aot_vf aot_vf_splatx4(const float *p) { return _mm512_broadcast_f32x4(_mm_loadu_ps(p)); }
AOT_INLINE aot_vf aot_vf_splatx8(const float *p) { return _mm512_broadcast_f32x8(_mm256_loadu_ps(p)); }
AOT_INLINE aot_vf aot_vf_splatx16(const float *p) { return _mm512_loadu_ps(p); }

/* Of the lanes of `a` followed by those of `b`: every other one, and the two halves interleaved. */
AOT_INLINE aot_vf aot_vf_even(aot_vf a, aot_vf b) { return _mm512_permutex2var_ps(a, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30), b); }
AOT_INLINE aot_vf aot_vf_odd(aot_vf a, aot_vf b) { return _mm512_permutex2var_ps(a, _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31), b); }
AOT_INLINE aot_vf aot_vf_zip_low(aot_vf a, aot_vf b) { return _mm512_permutex2var_ps(a, _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), b); }
AOT_INLINE aot_vf aot_vf_zip_high(aot_vf a, aot_vf b) { return _mm512_permutex2var_ps(a, _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31), b); }

/* A bit for each of 64 elements in memory, set for the first n that lie `step` apart. The step is 2, 3 or 4. */
AOT_INLINE uint64_t aot_stride_bits(ptrdiff_t step, int n)
{
    uint64_t every = step == 2 ? 0x5555555555555555 : step == 3 ? 0x9249249249249249 : 0x1111111111111111;
    return every & (((uint64_t)2 << ((n - 1) * step & 63)) - 1);
}

/* Bits 16 * part to 16 * part + 15 of that, which stand for one vector in memory. */
AOT_INLINE aot_vm aot_vm_strided(int part, ptrdiff_t step, int n) { return (aot_vm)(aot_stride_bits(step, n) >> 16 * part); }

/* A strided access is a masked load or store and a permutation for each vector of memory that it spans. */
AOT_INLINE aot_vf aot_vf_gather_part(aot_vf gathered, const float *p, int part, ptrdiff_t step, int n)
{
    int s = (int)step;
    aot_vm present = aot_vm_strided(part, step, n);
    aot_vi places = _mm512_setr_epi32(0, s, 2 * s, 3 * s, 4 * s, 5 * s, 6 * s, 7 * s, 8 * s, 9 * s, 10 * s, 11 * s, 12 * s, 13 * s, 14 * s, 15 * s);
    if (!present) return gathered;
    return _mm512_mask_permutexvar_ps(gathered, (aot_vm)(0xffffu << (16 * part + s - 1) / s), places, _mm512_maskz_loadu_ps(present, p + 16 * part));
}

AOT_INLINE void aot_vf_scatter_part(float *p, aot_vf x, int part, ptrdiff_t step, int n)
{
    int s = (int)step, k = 16 * part;
    aot_vm present = aot_vm_strided(part, step, n);
    aot_vi lanes = _mm512_setr_epi32(k / s, (k + 1) / s, (k + 2) / s, (k + 3) / s, (k + 4) / s, (k + 5) / s, (k + 6) / s, (k + 7) / s,
        (k + 8) / s, (k + 9) / s, (k + 10) / s, (k + 11) / s, (k + 12) / s, (k + 13) / s, (k + 14) / s, (k + 15) / s);
    if (present) _mm512_mask_storeu_ps(p + k, present, _mm512_permutexvar_ps(lanes, x));
}

AOT_INLINE aot_vf aot_vf_gather(const float *p, ptrdiff_t step, int n)
{
    if (step < 2 || step > 4) return aot_vf_gather_any(p, step, n);
    aot_vf x = aot_vf_gather_part(aot_vf_splat(0), p, 0, step, n);
    x = aot_vf_gather_part(x, p, 1, step, n);
    x = aot_vf_gather_part(x, p, 2, step, n);
    return aot_vf_gather_part(x, p, 3, step, n);
}

AOT_INLINE void aot_vf_scatter(float *p, aot_vf x, ptrdiff_t step, int n)
{
    if (step < 2 || step > 4) {
        aot_vf_scatter_any(p, x, step, n);
    } else {
        aot_vf_scatter_part(p, x, 0, step, n);
        aot_vf_scatter_part(p, x, 1, step, n);
        aot_vf_scatter_part(p, x, 2, step, n);
        aot_vf_scatter_part(p, x, 3, step, n);
    }
}

/* The instruction gives its second operand if either is NaN. */
AOT_INLINE aot_vf aot_vf_at_least(aot_vf x, aot_vf low) { return _mm512_max_ps(low, x); }
AOT_INLINE aot_vf aot_vf_at_most(aot_vf x, aot_vf high) { return _mm512_min_ps(high, x); }

/* NaN wins: the mask keeps that of `a`, and the instruction passes on that of `b`. */
AOT_INLINE aot_vf aot_vf_max(aot_vf a, aot_vf b) { return _mm512_mask_max_ps(a, aot_vf_eq(a, a), a, b); }
AOT_INLINE aot_vf aot_vf_min(aot_vf a, aot_vf b) { return _mm512_mask_min_ps(a, aot_vf_eq(a, a), a, b); }

AOT_INLINE aot_vf aot_vf_max_lanes(aot_vf x)
{
    return _mm512_set1_ps(aot_vf_eq(x, x) == 0xffff ? _mm512_reduce_max_ps(x) : NAN);
}

AOT_INLINE aot_vf aot_vf_min_lanes(aot_vf x)
{
    return _mm512_set1_ps(aot_vf_eq(x, x) == 0xffff ? _mm512_reduce_min_ps(x) : NAN);
}

AOT_INLINE aot_vi aot_vi_splat(int32_t x) { return _mm512_set1_epi32(x); }
AOT_INLINE aot_vi aot_vi_load(const int32_t *p) { return _mm512_loadu_si512(p); }
AOT_INLINE aot_vi aot_vi_load_i16(const int16_t *p) { return _mm512_cvtepi16_epi32(_mm256_loadu_si256((const void *)p)); }
AOT_INLINE aot_vi aot_vi_load_u16(const uint16_t *p) { return _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)p)); }
AOT_INLINE aot_vi aot_vi_load_i8(const int8_t *p) { return _mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)p)); }
AOT_INLINE aot_vi aot_vi_load_u8(const uint8_t *p) { return _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p)); }
AOT_INLINE aot_vi aot_vi_load_n(const int32_t *p, int n) { return _mm512_maskz_loadu_epi32(aot_vm_first_n(n), p); }
AOT_INLINE aot_vi aot_vi_load_i16_n(const int16_t *p, int n) { return _mm512_cvtepi16_epi32(_mm256_maskz_loadu_epi16(aot_vm_first_n(n), p)); }
AOT_INLINE aot_vi aot_vi_load_u16_n(const uint16_t *p, int n) { return _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(aot_vm_first_n(n), p)); }
AOT_INLINE aot_vi aot_vi_load_i8_n(const int8_t *p, int n) { return _mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(aot_vm_first_n(n), p)); }
AOT_INLINE aot_vi aot_vi_load_u8_n(const uint8_t *p, int n) { return _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(aot_vm_first_n(n), p)); }
AOT_INLINE void aot_vi_store(int32_t *p, aot_vi x) { _mm512_storeu_si512(p, x); }
AOT_INLINE void aot_vi_store_i16(int16_t *p, aot_vi x) { _mm256_storeu_si256((void *)p, _mm512_cvtepi32_epi16(x)); }
AOT_INLINE void aot_vi_store_i8(int8_t *p, aot_vi x) { _mm_storeu_si128((void *)p, _mm512_cvtepi32_epi8(x)); }
AOT_INLINE void aot_vi_store_n(int32_t *p, aot_vi x, int n) { _mm512_mask_storeu_epi32(p, aot_vm_first_n(n), x); }
AOT_INLINE void aot_vi_store_i16_n(int16_t *p, aot_vi x, int n) { _mm256_mask_storeu_epi16(p, aot_vm_first_n(n), _mm512_cvtepi32_epi16(x)); }
AOT_INLINE void aot_vi_store_i8_n(int8_t *p, aot_vi x, int n) { _mm_mask_storeu_epi8(p, aot_vm_first_n(n), _mm512_cvtepi32_epi8(x)); }
AOT_INLINE aot_vi aot_vi_lookup(const int32_t *table, aot_vi i) { return _mm512_i32gather_epi32(i, table, 4); }
AOT_INLINE aot_vi aot_vi_add(aot_vi a, aot_vi b) { return _mm512_add_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_sub(aot_vi a, aot_vi b) { return _mm512_sub_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_mul(aot_vi a, aot_vi b) { return _mm512_mullo_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_min(aot_vi a, aot_vi b) { return _mm512_min_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_max(aot_vi a, aot_vi b) { return _mm512_max_epi32(a, b); }
AOT_INLINE aot_vi aot_vi_and(aot_vi a, aot_vi b) { return _mm512_and_si512(a, b); }
AOT_INLINE aot_vi aot_vi_or(aot_vi a, aot_vi b) { return _mm512_or_si512(a, b); }
AOT_INLINE aot_vi aot_vi_xor(aot_vi a, aot_vi b) { return _mm512_xor_si512(a, b); }
AOT_INLINE aot_vi aot_vi_shl(aot_vi x, uint8_t n) { return _mm512_slli_epi32(x, n); }
AOT_INLINE aot_vi aot_vi_shr(aot_vi x, uint8_t n) { return _mm512_srai_epi32(x, n); }
AOT_INLINE aot_vi aot_vi_shl_each(aot_vi x, aot_vi n) { return _mm512_sllv_epi32(x, n); }
AOT_INLINE aot_vi aot_vi_shr_each(aot_vi x, aot_vi n) { return _mm512_srav_epi32(x, n); }
AOT_INLINE aot_vm aot_vi_eq(aot_vi a, aot_vi b) { return _mm512_cmpeq_epi32_mask(a, b); }
AOT_INLINE aot_vm aot_vi_lt(aot_vi a, aot_vi b) { return _mm512_cmplt_epi32_mask(a, b); }
AOT_INLINE aot_vi aot_vi_where(aot_vm m, aot_vi a, aot_vi b) { return _mm512_mask_blend_epi32(m, b, a); }
AOT_INLINE aot_vf aot_vi_to_float(aot_vi x) { return _mm512_cvtepi32_ps(x); }
AOT_INLINE aot_vf aot_vi_as_float(aot_vi x) { return _mm512_castsi512_ps(x); }
AOT_INLINE aot_vi aot_vi_max_lanes(aot_vi x) { return _mm512_set1_epi32(_mm512_reduce_max_epi32(x)); }

/* Word i of a table of 32, 64, 128 or 256. Permutations are several times as fast as a gather. */
AOT_INLINE aot_vi aot_vi_of_32(const char *bytes, aot_vi i) { return _mm512_permutex2var_epi32(_mm512_loadu_si512(bytes), i, _mm512_loadu_si512(bytes + 64)); }
AOT_INLINE aot_vi aot_vi_by_bit(aot_vi i, int32_t bit, aot_vi clear, aot_vi set) { return aot_vi_where(_mm512_test_epi32_mask(i, aot_vi_splat(bit)), set, clear); }
AOT_INLINE aot_vi aot_vi_of_64(const char *bytes, aot_vi i) { return aot_vi_by_bit(i, 32, aot_vi_of_32(bytes, i), aot_vi_of_32(bytes + 128, i)); }
AOT_INLINE aot_vi aot_vi_of_128(const char *bytes, aot_vi i) { return aot_vi_by_bit(i, 64, aot_vi_of_64(bytes, i), aot_vi_of_64(bytes + 256, i)); }
AOT_INLINE aot_vi aot_vi_of_256(const char *bytes, aot_vi i) { return aot_vi_by_bit(i, 128, aot_vi_of_128(bytes, i), aot_vi_of_128(bytes + 512, i)); }
AOT_INLINE aot_vi aot_vi_lookup_256(const int32_t *table, aot_vi i) { return aot_vi_of_256((const char *)table, i); }

/* A narrower entry is rotated to the bottom of its word. */
AOT_INLINE aot_vi aot_vi_byte_of_256(const void *table, aot_vi i) { return _mm512_rorv_epi32(aot_vi_of_64(table, aot_vi_shr(i, 2)), aot_vi_shl(i, 3)); }
AOT_INLINE aot_vi aot_vi_half_of_256(const void *table, aot_vi i) { return _mm512_rorv_epi32(aot_vi_of_128(table, aot_vi_shr(i, 1)), aot_vi_shl(i, 4)); }
AOT_INLINE aot_vi aot_vi_lookup_u8_256(const uint8_t *table, aot_vi i) { return aot_vi_and(aot_vi_byte_of_256(table, i), aot_vi_splat(255)); }
AOT_INLINE aot_vi aot_vi_lookup_i8_256(const int8_t *table, aot_vi i) { return aot_vi_shr(aot_vi_shl(aot_vi_byte_of_256(table, i), 24), 24); }
AOT_INLINE aot_vi aot_vi_lookup_i16_256(const int16_t *table, aot_vi i) { return aot_vi_shr(aot_vi_shl(aot_vi_half_of_256(table, i), 16), 16); }

/* Elements 32 * part to 32 * part + 31 of what a scatter writes, as int16. Element k comes from lane k / step. */
AOT_INLINE aot_vi aot_vi_strided_i16(aot_vi x, int part, ptrdiff_t step)
{
    static const uint16_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    aot_vi places = _mm512_add_epi16(_mm512_loadu_si512(counting), _mm512_set1_epi16((short)(32 * part)));
    aot_vi lanes = _mm512_mulhi_epu16(places, _mm512_set1_epi16((short)((65535 + step) / step)));
    return _mm512_permutexvar_epi16(_mm512_add_epi16(lanes, lanes), x);
}

AOT_INLINE void aot_vi_scatter_i16(int16_t *p, aot_vi x, ptrdiff_t step, int n)
{
    if (step < 2 || step > 4) {
        AOT_SCATTER_INTEGERS(int16_t, p, x, step, n);
    } else {
        uint64_t present = aot_stride_bits(step, n);
        _mm512_mask_storeu_epi16(p, (__mmask32)present, aot_vi_strided_i16(x, 0, step));
        if (present >> 32) _mm512_mask_storeu_epi16(p + 32, (__mmask32)(present >> 32), aot_vi_strided_i16(x, 1, step));
    }
}

AOT_INLINE void aot_vi_scatter_i8(int8_t *p, aot_vi x, ptrdiff_t step, int n)
{
    if (step < 2 || step > 4) {
        AOT_SCATTER_INTEGERS(int8_t, p, x, step, n);
    } else {
        __m256i low = _mm512_cvtepi16_epi8(aot_vi_strided_i16(x, 0, step)), high = _mm512_cvtepi16_epi8(aot_vi_strided_i16(x, 1, step));
        _mm512_mask_storeu_epi8(p, aot_stride_bits(step, n), _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
    }
}

AOT_INLINE aot_vi aot_vi_add_lanes(aot_vi x)
{
    x = _mm512_add_epi32(x, _mm512_shuffle_i32x4(x, x, 0x4e));
    x = _mm512_add_epi32(x, _mm512_shuffle_i32x4(x, x, 0xb1));
    x = _mm512_add_epi32(x, _mm512_shuffle_epi32(x, _MM_PERM_BADC));
    return _mm512_add_epi32(x, _mm512_shuffle_epi32(x, _MM_PERM_CDAB));
}

AOT_INLINE aot_vi aot_vi_mulhi(aot_vi a, aot_vi b)
{
    aot_vi odd = _mm512_mul_epi32(_mm512_srli_epi64(a, 32), _mm512_srli_epi64(b, 32));
    return _mm512_mask_shuffle_epi32(odd, 0x5555, _mm512_mul_epi32(a, b), _MM_PERM_DDBB);
}

/* Each lane holds two int16, whose products it sums. */
AOT_INLINE aot_vi aot_vi_dot2(aot_vi a, aot_vi b, aot_vi sum) { return aot_vi_barrier(_mm512_add_epi32(_mm512_madd_epi16(a, b), sum)); }
AOT_INLINE aot_vi aot_vi_splat_i16x4(const int16_t *p) { int64_t four; AOT_MEMCPY(&four, p, sizeof four); return _mm512_set1_epi64(four); }
AOT_INLINE aot_vi aot_vi_splat_i16x8(const int16_t *p) { return _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)p)); }
AOT_INLINE aot_vi aot_vi_splat_i16x16(const int16_t *p) { return _mm512_broadcast_i32x8(_mm256_loadu_si256((const void *)p)); }
AOT_INLINE aot_vi aot_vi_load_i16x2(const int16_t *p) { return _mm512_loadu_si512(p); }
AOT_INLINE aot_vi aot_vi_load_i8x2(const int8_t *p) { return _mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)p)); }

/* Keeps the compiler from regrouping a chain of integer sums, which would cost registers. */
AOT_INLINE aot_vi aot_vi_barrier(aot_vi x)
{
#ifdef __GNUC__
    __asm__("" : "+v"(x));
#endif
    return x;
}
