/* Helium's float instructions, which take subnormal numbers as zero. */
#include <arm_mve.h>

typedef float32x4_t aot_vf;

AOT_INLINE aot_vf aot_vf_splat(float x) { return vdupq_n_f32(x); }
AOT_INLINE aot_vf aot_vf_load(const float *p) { AOT_IN_MEMORY(floats, aot_vf, *p); return *(const floats *)p; }
AOT_INLINE void aot_vf_store(float *p, aot_vf x) { AOT_IN_MEMORY(floats, aot_vf, *p); *(floats *)p = x; }
AOT_INLINE aot_vf aot_vf_add(aot_vf a, aot_vf b) { return vaddq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_sub(aot_vf a, aot_vf b) { return vsubq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_mul(aot_vf a, aot_vf b) { return vmulq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_div(aot_vf a, aot_vf b) { return a / b; }
AOT_INLINE aot_vf aot_vf_fma(aot_vf a, aot_vf b, aot_vf sum) { return vfmaq_f32(sum, a, b); }
AOT_INLINE aot_vf aot_vf_round(aot_vf x) { return vrndnq_f32(x); }
AOT_INLINE aot_vf aot_vf_floor(aot_vf x) { return vrndmq_f32(x); }
AOT_INLINE aot_vf aot_vf_ceil(aot_vf x) { return vrndpq_f32(x); }
AOT_INLINE aot_vf aot_vf_trunc(aot_vf x) { return vrndq_f32(x); }
AOT_INLINE aot_vf aot_vf_where(aot_vm m, aot_vf a, aot_vf b) { return vpselq_f32(a, b, m); }
AOT_INLINE aot_vi aot_vf_bits(aot_vf x) { return (aot_vi)x; }
AOT_INLINE aot_vf aot_vi_as_float(aot_vi x) { return (aot_vf)x; }
AOT_INLINE aot_vf aot_vf_add_lanes(aot_vf x) { return vdupq_n_f32((x[0] + x[1]) + (x[2] + x[3])); }
AOT_INLINE aot_vf aot_vf_max_lanes(aot_vf x) { return vdupq_n_f32(aot_maxf(aot_maxf(x[0], x[1]), aot_maxf(x[2], x[3]))); }
AOT_INLINE aot_vf aot_vf_min_lanes(aot_vf x) { return vdupq_n_f32(aot_minf(aot_minf(x[0], x[1]), aot_minf(x[2], x[3]))); }

/* GNU as 2.40 misplaces the register numbers in `vcvtb`, which is harmless for q0. */
AOT_INLINE aot_vf aot_vf_load_f16(const uint16_t *p)
{
    aot_vf x;
    __asm__("vldrh.u32 q0, [%1]\n\tvcvtb.f32.f16 q0, q0\n\tvmov %q0, q0"
            : "=w"(x) : "l"(p), "m"(*(const uint16_t (*)[4])p) : "d0", "d1");
    return x;
}

/* clang folds a power of two into a conversion, and may then write a register's number for the exponent. */
#ifdef __clang__
#define AOT_UNFOLDED(x) __asm__("" : "+w"(x))
#else
#define AOT_UNFOLDED(x)
#endif

AOT_INLINE aot_vi aot_vf_to_int(aot_vf x) { AOT_UNFOLDED(x); return vcvtq_s32_f32(x); }
AOT_INLINE aot_vf aot_vi_to_float(aot_vi x) { aot_vf y = vcvtq_f32_s32(x); AOT_UNFOLDED(y); return y; }

/* clang gets NaN wrong where it can see that a vector is compared with a scalar, or with itself. */
#ifdef __clang__
#define AOT_HIDE(a, b) __asm__("" : "+w"(a), "+w"(b))
#else
#define AOT_HIDE(a, b)
#endif

AOT_INLINE aot_vm aot_vf_eq(aot_vf a, aot_vf b) { AOT_HIDE(a, b); return vcmpeqq_f32(a, b); }

/* Helium's own "less" holds for NaN. */
AOT_INLINE aot_vm aot_vf_lt(aot_vf a, aot_vf b) { AOT_HIDE(a, b); return vcmpgtq_f32(b, a); }
AOT_INLINE aot_vm aot_vf_le(aot_vf a, aot_vf b) { AOT_HIDE(a, b); return vcmpgeq_f32(b, a); }

/* NaN wins, which it does not in `vmaxnm`. */
AOT_INLINE aot_vf aot_vf_at_least(aot_vf x, aot_vf low) { return aot_vf_where(aot_vf_lt(x, low), low, x); }
AOT_INLINE aot_vf aot_vf_at_most(aot_vf x, aot_vf high) { return aot_vf_where(aot_vf_lt(high, x), high, x); }
AOT_INLINE aot_vf aot_vf_max(aot_vf a, aot_vf b) { return aot_vf_where(aot_vf_eq(b, b), aot_vf_at_least(a, b), b); }
AOT_INLINE aot_vf aot_vf_min(aot_vf a, aot_vf b) { return aot_vf_where(aot_vf_eq(b, b), aot_vf_at_most(a, b), b); }

AOT_INLINE float aot_vf_first(aot_vf x) { return x[0]; }
AOT_INLINE aot_vf aot_vf_add_by(aot_vf a, float b) { return vaddq_n_f32(a, b); }
AOT_INLINE aot_vf aot_vf_sub_by(aot_vf a, float b) { return vsubq_n_f32(a, b); }
AOT_INLINE aot_vf aot_vf_mul_by(aot_vf a, float b) { return vmulq_n_f32(a, b); }
AOT_INLINE aot_vf aot_vf_horner(aot_vf sum, aot_vf x, float next) { return vfmasq_n_f32(sum, x, next); }
AOT_INLINE aot_vf aot_vf_abs(aot_vf x) { return vabsq_f32(x); }
AOT_INLINE aot_vf aot_vf_load_n(const float *p, int n) { aot_vf x; AOT_FENCED(x = vldrwq_z_f32(p, aot_vm_first_n(n))); return x; }
AOT_INLINE void aot_vf_store_n(float *p, aot_vf x, int n) { AOT_FENCED(vstrwq_p_f32(p, x, aot_vm_first_n(n))); }
AOT_INLINE aot_vf aot_vf_gather(const float *p, ptrdiff_t step, int n) { return (aot_vf)aot_vi_gather((const int32_t *)(const void *)p, step, n); }
AOT_INLINE void aot_vf_scatter(float *p, aot_vf x, ptrdiff_t step, int n) { aot_vi_scatter((int32_t *)(void *)p, (aot_vi)x, step, n); }

/* `vcvtn` rounds ties to even, saturates, and takes NaN as zero. */
AOT_INLINE aot_vi aot_vf_nearest(aot_vi zero_point, aot_vf steps) { return vqaddq_s32(vcvtnq_s32_f32(steps), zero_point); }

/* x * (high + low), rounded once. */
AOT_INLINE aot_vf aot_vf_quotient(aot_vf x, aot_vf high, aot_vf low) { return vfmaq_f32(vmulq_f32(x, low), x, high); }

/* x / scale, for a quantisation. Helium has no division. One correction of the product with a reciprocal gives the
   same bits (Markstein), wherever the quotient does not round to zero. The limits keep an infinity from becoming NaN. */
AOT_INLINE aot_vf aot_vf_steps_by(aot_vf x, float scale)
{
    aot_vf rough = vmulq_n_f32(x, 1 / scale), rest = vfmaq_n_f32(x, rough, -scale);
    if (AOT_RARELY(aot_bitsf(scale) - 0x20000000u >= 0x3f000000u)) return x / aot_vf_splat(scale);
    rest = vmaxnmq_f32(vminnmq_f32(rest, aot_vf_splat(scale)), aot_vf_splat(-scale));
    return vfmaq_n_f32(rough, rest, 1 / scale);
}

/* a / b, for b from 1 to 2^60. The reciprocal starts from the bits, within 5.1%. Each of the three steps squares the error. */
AOT_INLINE aot_vf aot_vf_ratio(aot_vf a, aot_vf b)
{
    aot_vf minus_b = vnegq_f32(b), inverse = (aot_vf)aot_vi_sub(aot_vi_splat(0x7ef311c7), (aot_vi)b), rough;
    inverse = vmulq_f32(inverse, vfmasq_n_f32(minus_b, inverse, 2));
    inverse = vmulq_f32(inverse, vfmasq_n_f32(minus_b, inverse, 2));
    rough = vmulq_f32(a, inverse);
    return vfmaq_f32(rough, vfmaq_f32(a, minus_b, rough), inverse);
}

/* The functions below are not inlined, as they take most of the registers. Their limits drop NaN, which comes back at the end. */
AOT_INLINE aot_vf aot_vf_limited(aot_vf x, float low, float high) { return vminnmq_f32(vmaxnmq_f32(x, aot_vf_splat(low)), aot_vf_splat(high)); }
AOT_INLINE aot_vf aot_vf_or_nan(aot_vf result, aot_vf x) { return aot_vf_where(aot_vf_eq(x, x), result, x); }

/* Finds the whole n and the small result for which e^x = 2^n * (1 + result), and gives 2^(n + bias - 127). */
AOT_INLINE aot_vf aot_vf_biased_exp(aot_vf x, float bias, aot_vf *power)
{
    aot_vf rounded = vfmaq_n_f32(aot_vf_splat(12582912 + bias), x, 1.442695f), n = vsubq_n_f32(rounded, 12582912 + bias);
    aot_vf r = vfmaq_n_f32(vfmaq_n_f32(x, n, -0.6931472f), n, 1.9046543e-09f);
    aot_vf p = vfmaq_n_f32(aot_vf_splat(0.008366589f), r, 0.0013946458f);
    *power = (aot_vf)aot_vi_shl((aot_vi)rounded, 23);
    p = aot_vf_horner(aot_vf_horner(aot_vf_horner(p, r, 0.04166628f), r, 0.16666543f), r, 0.5f);
    return vfmaq_f32(r, p, vmulq_f32(r, r));
}

/* At the lower limit, the power's exponent field is zero. */
static __attribute__((noinline)) aot_vf aot_vf_exp(aot_vf x)
{
    aot_vf half_power, small = aot_vf_biased_exp(aot_vf_limited(x, -87.3f, 89), 126, &half_power);
    return aot_vf_or_nan(vmulq_f32(vfmaq_n_f32(aot_vf_splat(2), small, 2), half_power), x);
}

static __attribute__((noinline)) aot_vf aot_vf_sigmoid(aot_vf x)
{
    aot_vf power, small = aot_vf_biased_exp(aot_vf_limited(x, -88, 20), 127, &power), e = vfmaq_f32(power, small, power);
    return aot_vf_or_nan(aot_vf_ratio(e, vaddq_n_f32(e, 1)), x);
}

static __attribute__((noinline)) aot_vf aot_vf_tanh(aot_vf x)
{
    aot_vf power, small = aot_vf_biased_exp(aot_vf_limited(vaddq_f32(x, x), -20, 20), 127, &power);
    aot_vf t = vfmaq_f32(vsubq_n_f32(power, 1), small, power);
    return aot_vf_or_nan(aot_vf_ratio(t, vaddq_n_f32(t, 2)), x);
}

/* The polynomial is log(erfc(a)) / a. */
static __attribute__((noinline)) aot_vf aot_vf_erf(aot_vf x)
{
    aot_vf a = vminnmq_f32(vabsq_f32(x), aot_vf_splat(4.2f)), power, p = vfmaq_n_f32(aot_vf_splat(0.00036826887f), a, -3.8678958e-05f);
    p = aot_vf_horner(aot_vf_horner(aot_vf_horner(p, a, -0.0012214944f), a, -0.00023995666f), a, 0.019340752f);
    p = aot_vf_horner(aot_vf_horner(aot_vf_horner(p, a, -0.10281921f), a, -0.63661605f), a, -1.1283792f);
    p = aot_vf_biased_exp(vmulq_f32(p, a), 127, &power);
    p = vfmaq_f32(vsubq_n_f32(power, 1), p, power);
    return aot_vf_or_nan((aot_vf)vsriq_n_s32((aot_vi)x, aot_vi_shl((aot_vi)p, 1), 1), x);
}

/* `vmaxnm` passes over NaN, which shows in the largest magnitude. */
#define AOT_VF_ROW_EXTREME(instruction, lanes) \
    aot_vf best = aot_vf_splat(*x), next; \
    uint32x4_t magnitude = vdupq_n_u32(0); \
    __asm__(AOT_EACH_VECTOR(32, "vldrw.32 %q[next], [%[x]], #16\n\t" instruction " %q[best], %q[best], %q[next]\n\t" \
                                "vshl.i32 %q[next], %q[next], #1\n\tvmax.u32 %q[most], %q[most], %q[next]") \
            : [x] "+r"(x), [best] "+w"(best), [most] "+w"(magnitude), [next] "=&w"(next) : [count] "r"(count) : "lr", "memory"); \
    return vmaxvq_u32(0, magnitude) > 0xff000000u ? aot_from_bitsf(0x7fc00000u) : lanes(best[0], best)

static float aot_row_max_f32(const float *x, ptrdiff_t count) { AOT_VF_ROW_EXTREME("vmaxnm.f32", vmaxnmvq_f32); }

static float aot_row_min_f32(const float *x, ptrdiff_t count) { AOT_VF_ROW_EXTREME("vminnm.f32", vminnmvq_f32); }

/* The stages of fourier.h, on two complex numbers at a time. */
AOT_INLINE aot_vf aot_vf_complex_mul(aot_vf a, aot_vf b) { return vcmlaq_rot90_f32(vcmulq_f32(a, b), a, b); }

#define AOT_BUTTERFLIES(x, in_stride) \
    const aot_vf a = aot_vf_load(x), c = aot_vf_load(x + 2 * in_stride), even_sum = vaddq_f32(a, c), even_diff = vsubq_f32(a, c); \
    const aot_vf b = aot_vf_load(x + in_stride), d = aot_vf_load(x + 3 * in_stride), odd_sum = vaddq_f32(b, d), odd_diff = vsubq_f32(b, d)

/* Two complex numbers that lie `distance` floats apart. */
AOT_INLINE aot_vi aot_vi_pair_offsets(ptrdiff_t distance) { aot_vi offsets = {0, 4, 4 * distance, 4 * distance + 4}; return offsets; }
AOT_INLINE aot_vf aot_vf_load_pairs(const float *p, ptrdiff_t distance) { aot_vf x; AOT_GATHER("vldrw.32", x, p, aot_vi_pair_offsets(distance), ""); return x; }

static void aot_fft_first_pairs(float *y, const float *x, const float *roots, ptrdiff_t size, ptrdiff_t step)
{
    const ptrdiff_t in_stride = size / 2;
    const aot_vi apart = aot_vi_pair_offsets(8 * step);
    for (ptrdiff_t twiddle = 0; twiddle < in_stride; twiddle += 4, x += 4, y += 16) {
        AOT_BUTTERFLIES(x, in_stride);
        AOT_SCATTER("vstrw.32", vaddq_f32(even_sum, odd_sum), y, apart);
        AOT_SCATTER("vstrw.32", aot_vf_complex_mul(vsubq_f32(even_sum, odd_sum), aot_vf_load_pairs(roots + 2 * twiddle, 4)), y + 4, apart);
        AOT_SCATTER("vstrw.32", aot_vf_complex_mul(vcaddq_rot270_f32(even_diff, odd_diff), aot_vf_load(roots + twiddle)), y + 2, apart);
        AOT_SCATTER("vstrw.32", aot_vf_complex_mul(vcaddq_rot90_f32(even_diff, odd_diff), aot_vf_load_pairs(roots + 3 * twiddle, 6)), y + 6, apart);
    }
}

static void aot_fft_later_pairs(float *y, const float *x, const float *roots, ptrdiff_t size, ptrdiff_t step)
{
    const ptrdiff_t in_stride = size / 2, out_stride = 2 * step;
    for (ptrdiff_t twiddle = 0; twiddle < in_stride; twiddle += out_stride, y += 3 * out_stride) {
        const aot_vf w1 = aot_vf_load_pairs(roots + twiddle, 0), w2 = aot_vf_load_pairs(roots + 2 * twiddle, 0), w3 = aot_vf_load_pairs(roots + 3 * twiddle, 0);
        const float *end = x + out_stride;
        do {
            AOT_BUTTERFLIES(x, in_stride);
            aot_vf_store(y, vaddq_f32(even_sum, odd_sum));
            aot_vf_store(y + 2 * out_stride, aot_vf_complex_mul(vsubq_f32(even_sum, odd_sum), w2));
            aot_vf_store(y + out_stride, aot_vf_complex_mul(vcaddq_rot270_f32(even_diff, odd_diff), w1));
            aot_vf_store(y + 3 * out_stride, aot_vf_complex_mul(vcaddq_rot90_f32(even_diff, odd_diff), w3));
            x += 4, y += 4;
        } while (x != end);
    }
}
