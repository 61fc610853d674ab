/* NEON on 32-bit Arm, where a vector is a pair of 64-bit registers. Its float instructions take subnormal numbers as zero. */
#include <arm_neon.h>

/* The scalar unit divides and takes roots, as NEON has only estimates. */
AOT_INLINE aot_vf aot_vf_div(aot_vf a, aot_vf b) { return a / b; }
AOT_INLINE aot_vf aot_vf_sqrt(aot_vf x) { aot_vf roots = {aot_sqrtf(x[0]), aot_sqrtf(x[1]), aot_sqrtf(x[2]), aot_sqrtf(x[3])}; return roots; }

AOT_INLINE aot_vf aot_vf_fma(aot_vf a, aot_vf b, aot_vf sum) { return vmlaq_f32(sum, a, b); }
AOT_INLINE aot_vf aot_vf_even(aot_vf a, aot_vf b) { return vuzpq_f32(a, b).val[0]; }
AOT_INLINE aot_vf aot_vf_odd(aot_vf a, aot_vf b) { return vuzpq_f32(a, b).val[1]; }
AOT_INLINE aot_vf aot_vf_zip_low(aot_vf a, aot_vf b) { return vzipq_f32(a, b).val[0]; }
AOT_INLINE aot_vf aot_vf_zip_high(aot_vf a, aot_vf b) { return vzipq_f32(a, b).val[1]; }

#define AOT_PAIRWISE(pairwise, type, x) \
    __typeof__(vget_low_##type(x)) half = pairwise##_##type(vget_low_##type(x), vget_high_##type(x)); \
    return vdupq_lane_##type(pairwise##_##type(half, half), 0)

AOT_INLINE aot_vf aot_vf_add_lanes(aot_vf x) { AOT_PAIRWISE(vpadd, f32, x); }
AOT_INLINE aot_vf aot_vf_max_lanes(aot_vf x) { AOT_PAIRWISE(vpmax, f32, x); }
AOT_INLINE aot_vf aot_vf_min_lanes(aot_vf x) { AOT_PAIRWISE(vpmin, f32, x); }
AOT_INLINE aot_vi aot_vi_add_lanes(aot_vi x) { AOT_PAIRWISE(vpadd, s32, x); }
AOT_INLINE aot_vi aot_vi_max_lanes(aot_vi x) { AOT_PAIRWISE(vpmax, s32, x); }

/* These are assembly, as gcc copies half a vector to use it, and goes through the integer unit for a scalar. */
AOT_INLINE aot_vf aot_vf_fma_by(aot_vf a, float b, aot_vf sum)
{
    __asm__("vmla.f32 %q0, %q1, %y2" : "+w"(sum) : "w"(a), "t"(b));
    return sum;
}

AOT_INLINE aot_vi aot_vi_mulhi(aot_vi a, aot_vi b)
{
    aot_vi low, high;
    __asm__("vmull.s32 %q0, %e2, %e3\n\tvmull.s32 %q1, %f2, %f3\n\tvuzp.32 %q0, %q1" : "=&w"(low), "=w"(high) : "w"(a), "w"(b));
    return high;
}

AOT_INLINE aot_vi aot_vi_splat_i16x2(const int16_t *p)
{
    aot_vi pairs;
    __asm__("vld1.32 {%e0[], %f0[]}, [%1]" : "=x"(pairs) : "r"(p), "m"(*(const int16_t (*)[2])p));
    return pairs;
}

/* `a` is one pair of int16. `b` holds the first of each lane's two weights, and then the second of each. */
AOT_INLINE aot_vi aot_vi_dot2(aot_vi a, aot_vi b, aot_vi sum)
{
    __asm__("vmlal.s16 %q0, %e2, %e1[0]" : "+w"(sum) : "x"(a), "w"(b));
    __asm__("vmlal.s16 %q0, %f2, %e1[1]" : "+w"(sum) : "x"(a), "w"(b));
    return sum;
}
