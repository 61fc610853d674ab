/* float16, for vectors that have no instructions to convert it. */

/* As aot_from_float16 does it, with no subnormal float32 on the way. */
AOT_INLINE aot_vf aot_vf_load_f16(const uint16_t *p)
{
    aot_vi bits = aot_vi_load_u16(p), size = aot_vi_and(bits, aot_vi_splat(0x7fff));
    aot_vi bias = aot_vi_where(aot_vi_lt(size, aot_vi_splat(0x7c00)), aot_vi_splat(112 << 23), aot_vi_splat(224 << 23));
    aot_vf normal = aot_vi_as_float(aot_vi_add(aot_vi_shl(size, 13), bias));
    aot_vf tiny = aot_vf_mul(aot_vi_to_float(size), aot_vf_splat(5.96046448e-8f));
    return aot_vf_with_sign(aot_vf_where(aot_vi_lt(size, aot_vi_splat(0x400)), tiny, normal), aot_vi_as_float(aot_vi_shl(bits, 16)));
}

/* The sum with 2^13 times a number's power of two keeps ten bits of its fraction. Below 2^-14 the steps stay the same. */
AOT_INLINE aot_vf aot_vf_round_f16(aot_vf x)
{
    aot_vi infinity = aot_vi_splat(0x7f800000);
    aot_vf size = aot_vf_abs(x), power = aot_vi_as_float(aot_vi_and(aot_vf_bits(x), infinity));
    aot_vf large = aot_vf_mul(aot_vf_clamp(power, 6.103515625e-5f, 65536), aot_vf_splat(8192));
    size = aot_vf_sub(aot_vf_add(size, large), large);
    return aot_vf_with_sign(aot_vf_where(aot_vf_lt(aot_vf_splat(65504), size), aot_vi_as_float(infinity), size), x);
}

/* The last bit of 0.5f counts 2^-24, as that of a subnormal float16 does. */
AOT_INLINE void aot_vf_store_f16(uint16_t *p, aot_vf x)
{
    aot_vf size = aot_vf_abs(aot_vf_round_f16(x)), half = aot_vf_splat(0.5f);
    aot_vi tiny = aot_vi_sub(aot_vf_bits(aot_vf_add(size, half)), aot_vf_bits(half));
    aot_vi normal = aot_vi_min(aot_vi_sub(aot_vi_shr(aot_vf_bits(size), 13), aot_vi_splat(112 << 10)), aot_vi_splat(0x7c00));
    aot_vi code = aot_vi_where(aot_vf_lt(size, aot_vf_splat(6.103515625e-5f)), tiny, normal);
    aot_vi sign = aot_vi_and(aot_vi_shr(aot_vf_bits(x), 16), aot_vi_splat(0x8000));
    aot_vi_store_u16(p, aot_vi_or(aot_vi_where(aot_vf_isnan(x), aot_vi_splat(0x7e00), code), sign));
}
