/* Vector operations in terms of others. An instruction set that has a better way defines its own.
   A vector has AOT_LANES lanes: of float in aot_vf, of int32_t in aot_vi, and of true or false in the mask aot_vm.
   In a name, _i8 or the like is the type in memory, _n takes only the first n lanes, _by has a scalar operand, _each has
   a count for each lane, and _lanes combines all lanes and gives the result in each.
   docs/targets.md gives the error bounds, and tests/runtime_c holds the functions to them. */
#include <math.h>
#include <string.h>

AOT_INLINE aot_vf aot_vf_horner(aot_vf sum, aot_vf x, float next) { return aot_vf_fma(sum, x, aot_vf_splat(next)); }
AOT_INLINE aot_vf aot_vf_clamp(aot_vf x, float low, float high) { return aot_vf_at_most(aot_vf_at_least(x, aot_vf_splat(low)), aot_vf_splat(high)); }
AOT_INLINE aot_vf aot_vf_neg(aot_vf x) { return aot_vi_as_float(aot_vi_xor(aot_vf_bits(x), aot_vi_splat(INT32_MIN))); }
AOT_INLINE aot_vf aot_vf_abs(aot_vf x) { return aot_vi_as_float(aot_vi_and(aot_vf_bits(x), aot_vi_splat(INT32_MAX))); }
AOT_INLINE aot_vm aot_vf_isnan(aot_vf x) { return aot_vm_not(aot_vf_eq(x, x)); }
AOT_INLINE aot_vi aot_vi_neg(aot_vi x) { return aot_vi_sub(aot_vi_splat(0), x); }
AOT_INLINE aot_vi aot_vi_abs(aot_vi x) { return aot_vi_max(x, aot_vi_neg(x)); }
AOT_INLINE aot_vi aot_vi_not(aot_vi x) { return aot_vi_xor(x, aot_vi_splat(-1)); }
AOT_INLINE aot_vm aot_vi_le(aot_vi a, aot_vi b) { return aot_vm_not(aot_vi_lt(b, a)); }
AOT_INLINE aot_vi aot_vi_mla(aot_vi a, aot_vi b, aot_vi sum) { return aot_vi_add(aot_vi_mul(a, b), sum); }
AOT_INLINE aot_vi aot_vi_splat_i16x2(const int16_t *p) { return aot_vi_splat(aot_word(p)); }
AOT_INLINE aot_vi aot_vi_splat_i8x4(const int8_t *p) { return aot_vi_splat(aot_word(p)); }
AOT_INLINE aot_vi aot_vi_splat_u8x4(const uint8_t *p) { return aot_vi_splat(aot_word(p)); }
AOT_INLINE void aot_vi_store_u8(uint8_t *p, aot_vi x) { aot_vi_store_i8((int8_t *)p, x); }
AOT_INLINE void aot_vi_store_u16(uint16_t *p, aot_vi x) { aot_vi_store_i16((int16_t *)p, x); }
AOT_INLINE void aot_vi_store_u8_n(uint8_t *p, aot_vi x, int n) { aot_vi_store_i8_n((int8_t *)p, x, n); }
AOT_INLINE void aot_vi_store_u16_n(uint16_t *p, aot_vi x, int n) { aot_vi_store_i16_n((int16_t *)p, x, n); }

AOT_INLINE aot_vf aot_vf_with_sign(aot_vf size, aot_vf x) { return aot_vi_as_float(aot_vi_or(aot_vf_bits(size), aot_vi_and(aot_vf_bits(x), aot_vi_splat(INT32_MIN)))); }
AOT_INLINE aot_vf aot_vf_ceil(aot_vf x) { return aot_vf_neg(aot_vf_floor(aot_vf_neg(x))); }
AOT_INLINE aot_vf aot_vf_trunc(aot_vf x) { return aot_vf_with_sign(aot_vf_floor(aot_vf_abs(x)), x); }

/* From 2^23 up, a float has no fraction bits. */
AOT_INLINE aot_vf aot_vf_round(aot_vf x)
{
    aot_vf size = aot_vf_abs(x), whole = aot_vf_splat(8388608);
    return aot_vf_where(aot_vf_lt(size, whole), aot_vf_with_sign(aot_vf_sub(aot_vf_add(size, whole), whole), x), x);
}

AOT_INLINE aot_vf aot_vf_floor(aot_vf x)
{
    aot_vf nearest = aot_vf_round(x);
    return aot_vf_where(aot_vf_lt(x, nearest), aot_vf_sub(nearest, aot_vf_splat(1)), nearest);
}

/* The top two bits of the low half decide the rounding. */
AOT_INLINE aot_vi aot_vi_mulq31(aot_vi a, aot_vi b)
{
    aot_vi quarters = aot_vi_and(aot_vi_shr(aot_vi_mul(a, b), 30), aot_vi_splat(3));
    return aot_vi_add(aot_vi_shl(aot_vi_mulhi(a, b), 1), aot_vi_shr(aot_vi_add(quarters, aot_vi_splat(1)), 1));
}

/* The first n lanes, by way of the stack. */
AOT_INLINE aot_vf aot_vf_load_n(const float *p, int n) { float t[AOT_LANES] = {0}; AOT_MEMCPY(t, p, (size_t)n * 4); return aot_vf_load(t); }
AOT_INLINE aot_vi aot_vi_load_n(const int32_t *p, int n) { int32_t t[AOT_LANES] = {0}; AOT_MEMCPY(t, p, (size_t)n * 4); return aot_vi_load(t); }
AOT_INLINE aot_vf aot_vf_load_f16_n(const uint16_t *p, int n) { uint16_t t[AOT_LANES] = {0}; AOT_MEMCPY(t, p, (size_t)n * 2); return aot_vf_load_f16(t); }
AOT_INLINE aot_vf aot_vf_load_bf16(const uint16_t *p) { return aot_vi_as_float(aot_vi_shl(aot_vi_load_u16(p), 16)); }
AOT_INLINE aot_vi aot_vi_load_i16_n(const int16_t *p, int n) { int16_t t[AOT_LANES] = {0}; AOT_MEMCPY(t, p, (size_t)n * 2); return aot_vi_load_i16(t); }
AOT_INLINE aot_vi aot_vi_load_u16_n(const uint16_t *p, int n) { uint16_t t[AOT_LANES] = {0}; AOT_MEMCPY(t, p, (size_t)n * 2); return aot_vi_load_u16(t); }
AOT_INLINE aot_vi aot_vi_load_i8_n(const int8_t *p, int n) { int8_t t[AOT_LANES] = {0}; AOT_MEMCPY(t, p, (size_t)n); return aot_vi_load_i8(t); }
AOT_INLINE aot_vi aot_vi_load_u8_n(const uint8_t *p, int n) { uint8_t t[AOT_LANES] = {0}; AOT_MEMCPY(t, p, (size_t)n); return aot_vi_load_u8(t); }
AOT_INLINE void aot_vf_store_n(float *p, aot_vf x, int n) { float t[AOT_LANES]; aot_vf_store(t, x); AOT_MEMCPY(p, t, (size_t)n * 4); }
AOT_INLINE void aot_vf_store_f16_n(uint16_t *p, aot_vf x, int n) { uint16_t t[AOT_LANES]; aot_vf_store_f16(t, x); AOT_MEMCPY(p, t, (size_t)n * 2); }
AOT_INLINE void aot_vi_store_n(int32_t *p, aot_vi x, int n) { int32_t t[AOT_LANES]; aot_vi_store(t, x); AOT_MEMCPY(p, t, (size_t)n * 4); }
AOT_INLINE void aot_vi_store_i16_n(int16_t *p, aot_vi x, int n) { int16_t t[AOT_LANES]; aot_vi_store_i16(t, x); AOT_MEMCPY(p, t, (size_t)n * 2); }
AOT_INLINE void aot_vi_store_i8_n(int8_t *p, aot_vi x, int n) { int8_t t[AOT_LANES]; aot_vi_store_i8(t, x); AOT_MEMCPY(p, t, (size_t)n); }

/* Lane 0. */
AOT_INLINE float aot_vf_first(aot_vf x) { float t[AOT_LANES]; aot_vf_store(t, x); return t[0]; }
AOT_INLINE int32_t aot_vi_first(aot_vi x) { int32_t t[AOT_LANES]; aot_vi_store(t, x); return t[0]; }

#define AOT_LOOKUP(table, x) int32_t t[AOT_LANES]; aot_vi_store(t, x); for (int i = 0; i < AOT_LANES; i++) t[i] = table[t[i]]; return aot_vi_load(t)

AOT_INLINE aot_vi aot_vi_lookup(const int32_t *table, aot_vi x) { AOT_LOOKUP(table, x); }
AOT_INLINE aot_vi aot_vi_lookup_i16(const int16_t *table, aot_vi x) { AOT_LOOKUP(table, x); }
AOT_INLINE aot_vi aot_vi_lookup_u16(const uint16_t *table, aot_vi x) { AOT_LOOKUP(table, x); }
AOT_INLINE aot_vi aot_vi_lookup_i8(const int8_t *table, aot_vi x) { AOT_LOOKUP(table, x); }
AOT_INLINE aot_vi aot_vi_lookup_u8(const uint8_t *table, aot_vi x) { AOT_LOOKUP(table, x); }

/* The sums of neighbouring lanes: those of `a`, and then those of `b`. */
AOT_INLINE aot_vf aot_vf_add_pairs(aot_vf a, aot_vf b) { return aot_vf_add(aot_vf_even(a, b), aot_vf_odd(a, b)); }

AOT_INLINE aot_vi aot_vi_add_pairs(aot_vi a, aot_vi b)
{
    aot_vf first = aot_vi_as_float(a), second = aot_vi_as_float(b);
    return aot_vi_add(aot_vf_bits(aot_vf_even(first, second)), aot_vf_bits(aot_vf_odd(first, second)));
}

AOT_INLINE aot_vf aot_vf_gather(const float *p, ptrdiff_t step, int n) { return aot_vf_gather_any(p, step, n); }
AOT_INLINE void aot_vf_scatter(float *p, aot_vf x, ptrdiff_t step, int n) { aot_vf_scatter_any(p, x, step, n); }

AOT_INLINE void aot_vf_scatter_any(float *p, aot_vf x, ptrdiff_t step, int n)
{
    float t[AOT_LANES];
    aot_vf_store(t, x);
    for (int i = 0; i < n; i++) p[i * step] = t[i];
}

AOT_INLINE aot_vf aot_vf_gather_any(const float *p, ptrdiff_t step, int n)
{
    float t[AOT_LANES] = {0};
    for (int i = 0; i < n; i++) t[i] = p[i * step];
    return aot_vf_load(t);
}

#define AOT_GATHER_INTEGERS(p, step, n) int32_t t[AOT_LANES] = {0}; for (int i = 0; i < n; i++) t[i] = p[i * step]; return aot_vi_load(t)

#define AOT_SCATTER_INTEGERS(type, p, x, step, n) int32_t t[AOT_LANES]; aot_vi_store(t, x); for (int i = 0; i < n; i++) p[i * step] = (type)t[i]

AOT_INLINE aot_vi aot_vi_gather(const int32_t *p, ptrdiff_t step, int n) { AOT_GATHER_INTEGERS(p, step, n); }
AOT_INLINE aot_vi aot_vi_gather_i16(const int16_t *p, ptrdiff_t step, int n) { AOT_GATHER_INTEGERS(p, step, n); }
AOT_INLINE aot_vi aot_vi_gather_i8(const int8_t *p, ptrdiff_t step, int n) { AOT_GATHER_INTEGERS(p, step, n); }
AOT_INLINE aot_vi aot_vi_gather_u8(const uint8_t *p, ptrdiff_t step, int n) { AOT_GATHER_INTEGERS(p, step, n); }
AOT_INLINE void aot_vi_scatter(int32_t *p, aot_vi x, ptrdiff_t step, int n) { AOT_SCATTER_INTEGERS(int32_t, p, x, step, n); }
AOT_INLINE void aot_vi_scatter_i16(int16_t *p, aot_vi x, ptrdiff_t step, int n) { AOT_SCATTER_INTEGERS(int16_t, p, x, step, n); }
AOT_INLINE void aot_vi_scatter_i8(int8_t *p, aot_vi x, ptrdiff_t step, int n) { AOT_SCATTER_INTEGERS(int8_t, p, x, step, n); }
AOT_INLINE void aot_vi_scatter_u8(uint8_t *p, aot_vi x, ptrdiff_t step, int n) { aot_vi_scatter_i8((int8_t *)p, x, step, n); }

/* Rounds ties to even, and adds the zero point. Results beyond 16 bits may saturate, and NaN counts as zero. */
AOT_INLINE aot_vi aot_vf_nearest(aot_vi zero_point, aot_vf steps)
{
    aot_vf number = aot_vf_where(aot_vf_isnan(steps), aot_vf_splat(0), steps);
    return aot_vi_add(aot_vf_to_int(aot_vf_round(aot_vf_clamp(number, -131072, 131072))), zero_point);
}

AOT_INLINE aot_vm aot_vi_lanes_below(aot_vi n)
{
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return aot_vi_lt(aot_vi_load(lanes), n);
}

AOT_INLINE aot_vf aot_vf_sign(aot_vf x)
{
    aot_vf zero = aot_vf_splat(0);
    return aot_vf_where(aot_vf_lt(zero, x), aot_vf_splat(1), aot_vf_where(aot_vf_lt(x, zero), aot_vf_splat(-1), x));
}

/* 2^n, for a whole n from -126 to 127. */
AOT_INLINE aot_vf aot_vf_two_to(aot_vf n)
{
    return aot_vi_as_float(aot_vi_shl(aot_vf_bits(aot_vf_add(n, aot_vf_splat(8388608.0f + 127))), 23));
}

/* x * 2^n, for a whole n from -126 to 128. */
AOT_INLINE aot_vf aot_vf_scale(aot_vf x, aot_vf n)
{
    aot_vf most = aot_vf_at_most(n, aot_vf_splat(127));
    return aot_vf_mul(aot_vf_mul(x, aot_vf_two_to(most)), aot_vf_add(aot_vf_sub(n, most), aot_vf_splat(1)));
}

/* x - n ln 2. */
AOT_INLINE aot_vf aot_vf_minus_ln2(aot_vf x, aot_vf n)
{
    return aot_vf_fma(n, aot_vf_splat(1.9046543e-09f), aot_vf_fma(n, aot_vf_splat(-0.6931472f), x));
}

/* Finds the whole n and the small result for which e^x = 2^n * (1 + result). */
AOT_INLINE aot_vf aot_vf_split_exp(aot_vf x, aot_vf *n)
{
    aot_vf r, p = aot_vf_splat(0.0013946458f);
    *n = aot_vf_sub(aot_vf_horner(x, aot_vf_splat(1.442695f), 12582912.0f), aot_vf_splat(12582912.0f));
    r = aot_vf_minus_ln2(x, *n);
    p = aot_vf_horner(aot_vf_horner(p, r, 0.008366589f), r, 0.04166628f);
    p = aot_vf_horner(aot_vf_horner(p, r, 0.16666543f), r, 0.5f);
    return aot_vf_fma(p, aot_vf_mul(r, r), r);
}

/* A result that would be subnormal is zero, as subnormals are slow. */
AOT_INLINE aot_vf aot_vf_exp(aot_vf x)
{
    aot_vf n, small = aot_vf_split_exp(aot_vf_clamp(x, -87.33f, 89), &n);
    aot_vf power = aot_vf_scale(aot_vf_add(small, aot_vf_splat(1)), n);
    return aot_vf_where(aot_vf_lt(x, aot_vf_splat(-87.33f)), aot_vf_splat(0), power);
}

/* e^x - 1, for x from -87 to 88. */
AOT_INLINE aot_vf aot_vf_bounded_expm1(aot_vf x)
{
    aot_vf n, small = aot_vf_split_exp(x, &n), power = aot_vf_two_to(n);
    return aot_vf_fma(small, power, aot_vf_sub(power, aot_vf_splat(1)));
}

AOT_INLINE aot_vf aot_vf_expm1(aot_vf x)
{
    return aot_vf_where(aot_vf_lt(x, aot_vf_splat(20)), aot_vf_bounded_expm1(aot_vf_clamp(x, -20, 20)), aot_vf_exp(x));
}

AOT_INLINE aot_vf aot_vf_sigmoid(aot_vf x)
{
    aot_vf n, small = aot_vf_split_exp(aot_vf_clamp(x, -87, 20), &n), power = aot_vf_two_to(n);
    aot_vf e = aot_vf_fma(small, power, power);
    return aot_vf_where(aot_vf_lt(x, aot_vf_splat(-87)), aot_vf_splat(0), aot_vf_div(e, aot_vf_add(e, aot_vf_splat(1))));
}

AOT_INLINE aot_vf aot_vf_tanh(aot_vf x)
{
    aot_vf t = aot_vf_bounded_expm1(aot_vf_clamp(aot_vf_add(x, x), -20, 20));
    return aot_vf_div(t, aot_vf_add(t, aot_vf_splat(2)));
}

/* The polynomial is log(erfc(a)) / a. */
AOT_INLINE aot_vf aot_vf_erf(aot_vf x)
{
    aot_vf a = aot_vf_at_most(aot_vf_abs(x), aot_vf_splat(4.2f)), p = aot_vf_splat(-3.8678958e-05f);
    p = aot_vf_horner(aot_vf_horner(aot_vf_horner(p, a, 0.00036826887f), a, -0.0012214944f), a, -0.00023995666f);
    p = aot_vf_horner(aot_vf_horner(aot_vf_horner(p, a, 0.019340752f), a, -0.10281921f), a, -0.63661605f);
    p = aot_vf_abs(aot_vf_bounded_expm1(aot_vf_mul(aot_vf_horner(p, a, -1.1283792f), a)));
    return aot_vf_with_sign(p, x);
}

/* x = 2^n * (1 + f), with 1 + f between the square roots of a half and of two. */
AOT_INLINE aot_vf aot_vf_log(aot_vf x)
{
    aot_vm tiny = aot_vf_lt(x, aot_vf_splat(1.1754944e-38f));
    aot_vi bits = aot_vf_bits(aot_vf_mul(x, aot_vf_where(tiny, aot_vf_splat(8388608), aot_vf_splat(1))));
    aot_vi exponent = aot_vi_shr(aot_vi_sub(bits, aot_vi_splat(0x3f3504f3)), 23);
    aot_vf f = aot_vf_sub(aot_vi_as_float(aot_vi_sub(bits, aot_vi_shl(exponent, 23))), aot_vf_splat(1));
    aot_vf n = aot_vf_sub(aot_vi_to_float(exponent), aot_vf_where(tiny, aot_vf_splat(23), aot_vf_splat(0)));
    aot_vf p = aot_vf_horner(aot_vf_splat(0.089824125f), f, -0.14428566f);
    p = aot_vf_horner(aot_vf_horner(aot_vf_horner(p, f, 0.14883418f), f, -0.16551585f), f, 0.19963491f);
    p = aot_vf_horner(aot_vf_horner(aot_vf_horner(p, f, -0.2500259f), f, 0.33333933f), f, -0.49999982f);
    p = aot_vf_fma(n, aot_vf_splat(0.6931472f), aot_vf_fma(p, aot_vf_mul(f, f), f));
    p = aot_vf_where(aot_vf_lt(x, aot_vf_splat(AOT_INFINITYF)), p, x);
    p = aot_vf_where(aot_vf_eq(x, aot_vf_splat(0)), aot_vf_splat(-AOT_INFINITYF), p);
    return aot_vf_where(aot_vf_lt(x, aot_vf_splat(0)), aot_vf_splat(NAN), p);
}

/* The factor makes up for what 1 + x has lost in rounding. */
AOT_INLINE aot_vf aot_vf_log1p(aot_vf x)
{
    aot_vf sum = aot_vf_add(x, aot_vf_splat(1)), kept = aot_vf_sub(sum, aot_vf_splat(1));
    aot_vf factor = aot_vf_where(aot_vf_eq(kept, x), aot_vf_splat(1), aot_vf_div(x, kept));
    return aot_vf_where(aot_vf_eq(kept, aot_vf_splat(0)), x, aot_vf_mul(aot_vf_log(sum), factor));
}
