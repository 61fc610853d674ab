/* WebAssembly's 128-bit SIMD. */
#include <wasm_simd128.h>

#define AOT_LANES 4

typedef v128_t aot_vf;

typedef v128_t aot_vi;

typedef v128_t aot_vm;

AOT_INLINE aot_vm aot_vm_and(aot_vm a, aot_vm b) { return wasm_v128_and(a, b); }
AOT_INLINE aot_vm aot_vm_or(aot_vm a, aot_vm b) { return wasm_v128_or(a, b); }
AOT_INLINE aot_vm aot_vm_xor(aot_vm a, aot_vm b) { return wasm_v128_xor(a, b); }
AOT_INLINE aot_vm aot_vm_not(aot_vm a) { return wasm_v128_not(a); }

AOT_INLINE aot_vf aot_vf_splat(float x) { return wasm_f32x4_splat(x); }
AOT_INLINE aot_vf aot_vf_load(const float *p) { return wasm_v128_load(p); }
AOT_INLINE void aot_vf_store(float *p, aot_vf x) { wasm_v128_store(p, x); }
AOT_INLINE aot_vf aot_vf_add(aot_vf a, aot_vf b) { return wasm_f32x4_add(a, b); }
AOT_INLINE aot_vf aot_vf_sub(aot_vf a, aot_vf b) { return wasm_f32x4_sub(a, b); }
AOT_INLINE aot_vf aot_vf_mul(aot_vf a, aot_vf b) { return wasm_f32x4_mul(a, b); }
AOT_INLINE aot_vf aot_vf_div(aot_vf a, aot_vf b) { return wasm_f32x4_div(a, b); }
AOT_INLINE aot_vf aot_vf_fma(aot_vf a, aot_vf b, aot_vf sum) { return wasm_f32x4_add(sum, wasm_f32x4_mul(a, b)); }
AOT_INLINE aot_vf aot_vf_sqrt(aot_vf x) { return wasm_f32x4_sqrt(x); }
AOT_INLINE aot_vf aot_vf_round(aot_vf x) { return wasm_f32x4_nearest(x); }
AOT_INLINE aot_vf aot_vf_floor(aot_vf x) { return wasm_f32x4_floor(x); }
AOT_INLINE aot_vf aot_vf_ceil(aot_vf x) { return wasm_f32x4_ceil(x); }
AOT_INLINE aot_vf aot_vf_trunc(aot_vf x) { return wasm_f32x4_trunc(x); }
AOT_INLINE aot_vm aot_vf_eq(aot_vf a, aot_vf b) { return wasm_f32x4_eq(a, b); }
AOT_INLINE aot_vm aot_vf_lt(aot_vf a, aot_vf b) { return wasm_f32x4_lt(a, b); }
AOT_INLINE aot_vm aot_vf_le(aot_vf a, aot_vf b) { return wasm_f32x4_le(a, b); }
AOT_INLINE aot_vf aot_vf_where(aot_vm m, aot_vf a, aot_vf b) { return wasm_v128_bitselect(a, b, m); }
AOT_INLINE aot_vi aot_vf_to_int(aot_vf x) { return wasm_i32x4_trunc_sat_f32x4(x); }
AOT_INLINE aot_vi aot_vf_bits(aot_vf x) { return x; }
AOT_INLINE aot_vf aot_vf_splatx2(const float *p) { return wasm_v128_load64_splat(p); }
AOT_INLINE aot_vf aot_vf_splatx4(const float *p) { return wasm_v128_load(p); }
AOT_INLINE aot_vf aot_vf_even(aot_vf a, aot_vf b) { return wasm_i32x4_shuffle(a, b, 0, 2, 4, 6); }
AOT_INLINE aot_vf aot_vf_odd(aot_vf a, aot_vf b) { return wasm_i32x4_shuffle(a, b, 1, 3, 5, 7); }
AOT_INLINE aot_vf aot_vf_zip_low(aot_vf a, aot_vf b) { return wasm_i32x4_shuffle(a, b, 0, 4, 1, 5); }
AOT_INLINE aot_vf aot_vf_zip_high(aot_vf a, aot_vf b) { return wasm_i32x4_shuffle(a, b, 2, 6, 3, 7); }

/* `pmax` and `pmin` give their first operand if either is NaN. On x86 they are one instruction, and `max` is eight. */
AOT_INLINE aot_vf aot_vf_at_least(aot_vf x, aot_vf low) { return wasm_f32x4_pmax(x, low); }
AOT_INLINE aot_vf aot_vf_at_most(aot_vf x, aot_vf high) { return wasm_f32x4_pmin(x, high); }
AOT_INLINE aot_vf aot_vf_max(aot_vf a, aot_vf b) { return wasm_v128_or(wasm_f32x4_pmax(a, b), wasm_f32x4_ne(b, b)); }
AOT_INLINE aot_vf aot_vf_min(aot_vf a, aot_vf b) { return wasm_v128_or(wasm_f32x4_pmin(a, b), wasm_f32x4_ne(b, b)); }

#define AOT_OVER_LANES(combine, x) \
    x = combine(x, wasm_i32x4_shuffle(x, x, 2, 3, 0, 1)); \
    return combine(x, wasm_i32x4_shuffle(x, x, 1, 0, 3, 2))

AOT_INLINE aot_vf aot_vf_add_lanes(aot_vf x) { AOT_OVER_LANES(aot_vf_add, x); }
AOT_INLINE aot_vf aot_vf_max_lanes(aot_vf x) { AOT_OVER_LANES(aot_vf_max, x); }
AOT_INLINE aot_vf aot_vf_min_lanes(aot_vf x) { AOT_OVER_LANES(aot_vf_min, x); }
AOT_INLINE aot_vi aot_vi_add_lanes(aot_vi x) { AOT_OVER_LANES(aot_vi_add, x); }
AOT_INLINE aot_vi aot_vi_max_lanes(aot_vi x) { AOT_OVER_LANES(aot_vi_max, x); }

/* The sum with 1.5 * 2^23 has no fraction bits. Engines take many instructions to convert a float. */
AOT_INLINE aot_vi aot_vf_nearest(aot_vi zero_point, aot_vf steps)
{
    aot_vf number = aot_vf_clamp(wasm_v128_and(steps, aot_vf_eq(steps, steps)), -131072, 131072);
    return aot_vi_add(aot_vf_add(number, aot_vf_splat(12582912.0f)), aot_vi_sub(zero_point, aot_vi_splat(0x4b400000)));
}

AOT_INLINE aot_vi aot_vi_splat(int32_t x) { return wasm_i32x4_splat(x); }
AOT_INLINE aot_vi aot_vi_load(const int32_t *p) { return wasm_v128_load(p); }
AOT_INLINE aot_vi aot_vi_load_i16(const int16_t *p) { return wasm_i32x4_load16x4(p); }
AOT_INLINE aot_vi aot_vi_load_u16(const uint16_t *p) { return wasm_u32x4_load16x4(p); }
AOT_INLINE aot_vi aot_vi_load_i8(const int8_t *p) { return wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(p))); }
AOT_INLINE aot_vi aot_vi_load_u8(const uint8_t *p) { return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(p))); }
AOT_INLINE void aot_vi_store(int32_t *p, aot_vi x) { wasm_v128_store(p, x); }
AOT_INLINE void aot_vi_store_i16(int16_t *p, aot_vi x) { wasm_v128_store64_lane(p, wasm_i8x16_swizzle(x, wasm_i64x2_const_splat(0x0d0c090805040100)), 0); }
AOT_INLINE void aot_vi_store_i8(int8_t *p, aot_vi x) { wasm_v128_store32_lane(p, wasm_i8x16_swizzle(x, wasm_i32x4_const_splat(0x0c080400)), 0); }
AOT_INLINE aot_vi aot_vi_add(aot_vi a, aot_vi b) { return wasm_i32x4_add(a, b); }
AOT_INLINE aot_vi aot_vi_sub(aot_vi a, aot_vi b) { return wasm_i32x4_sub(a, b); }
AOT_INLINE aot_vi aot_vi_mul(aot_vi a, aot_vi b) { return wasm_i32x4_mul(a, b); }
AOT_INLINE aot_vi aot_vi_min(aot_vi a, aot_vi b) { return wasm_i32x4_min(a, b); }
AOT_INLINE aot_vi aot_vi_max(aot_vi a, aot_vi b) { return wasm_i32x4_max(a, b); }
AOT_INLINE aot_vi aot_vi_and(aot_vi a, aot_vi b) { return wasm_v128_and(a, b); }
AOT_INLINE aot_vi aot_vi_or(aot_vi a, aot_vi b) { return wasm_v128_or(a, b); }
AOT_INLINE aot_vi aot_vi_xor(aot_vi a, aot_vi b) { return wasm_v128_xor(a, b); }
AOT_INLINE aot_vi aot_vi_shl(aot_vi x, uint8_t n) { return wasm_i32x4_shl(x, n); }
AOT_INLINE aot_vi aot_vi_shr(aot_vi x, uint8_t n) { return wasm_i32x4_shr(x, n); }
AOT_INLINE aot_vm aot_vi_eq(aot_vi a, aot_vi b) { return wasm_i32x4_eq(a, b); }
AOT_INLINE aot_vm aot_vi_lt(aot_vi a, aot_vi b) { return wasm_i32x4_lt(a, b); }
AOT_INLINE aot_vi aot_vi_where(aot_vm m, aot_vi a, aot_vi b) { return wasm_v128_bitselect(a, b, m); }
AOT_INLINE aot_vf aot_vi_to_float(aot_vi x) { return wasm_f32x4_convert_i32x4(x); }
AOT_INLINE aot_vf aot_vi_as_float(aot_vi x) { return x; }

AOT_INLINE aot_vi aot_vi_mulhi(aot_vi a, aot_vi b)
{
    return wasm_i32x4_shuffle(wasm_i64x2_extmul_low_i32x4(a, b), wasm_i64x2_extmul_high_i32x4(a, b), 1, 3, 5, 7);
}

/* There is no shift by each lane's own count, so the compiler does these in scalars. */
AOT_INLINE aot_vi aot_vi_shr_each(aot_vi x, aot_vi n) { return x >> wasm_u32x4_min(n, aot_vi_splat(31)); }

AOT_INLINE aot_vi aot_vi_shl_each(aot_vi x, aot_vi n)
{
    return (aot_vi)((__u32x4)x << (__u32x4)(n & 31)) & wasm_u32x4_lt(n, aot_vi_splat(32));
}

/* Each lane holds two int16, whose products it sums. */
AOT_INLINE aot_vi aot_vi_dot2(aot_vi a, aot_vi b, aot_vi sum) { return wasm_i32x4_add(sum, wasm_i32x4_dot_i16x8(a, b)); }
AOT_INLINE aot_vi aot_vi_splat_i16x2(const int16_t *p) { return wasm_v128_load32_splat(p); }
AOT_INLINE aot_vi aot_vi_splat_i16x4(const int16_t *p) { return wasm_v128_load64_splat(p); }
AOT_INLINE aot_vi aot_vi_splat_i16x8(const int16_t *p) { return wasm_v128_load(p); }
AOT_INLINE aot_vi aot_vi_load_i16x2(const int16_t *p) { return wasm_v128_load(p); }
AOT_INLINE aot_vi aot_vi_load_i8x2(const int8_t *p) { return wasm_i16x8_load8x8(p); }
