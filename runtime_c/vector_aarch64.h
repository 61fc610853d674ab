/* What NEON has only on AArch64. */
#include <arm_neon.h>

AOT_INLINE aot_vf aot_vf_load_f16(const uint16_t *p) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p))); }
AOT_INLINE void aot_vf_store_f16(uint16_t *p, aot_vf x) { vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(x))); }
AOT_INLINE aot_vf aot_vf_round_f16(aot_vf x) { return vcvt_f32_f16(vcvt_f16_f32(x)); }
AOT_INLINE aot_vf aot_vf_div(aot_vf a, aot_vf b) { return vdivq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_fma(aot_vf a, aot_vf b, aot_vf sum) { return vfmaq_f32(sum, a, b); }
AOT_INLINE aot_vf aot_vf_sqrt(aot_vf x) { return vsqrtq_f32(x); }
AOT_INLINE aot_vf aot_vf_round(aot_vf x) { return vrndnq_f32(x); }
AOT_INLINE aot_vf aot_vf_floor(aot_vf x) { return vrndmq_f32(x); }
AOT_INLINE aot_vf aot_vf_ceil(aot_vf x) { return vrndpq_f32(x); }
AOT_INLINE aot_vf aot_vf_trunc(aot_vf x) { return vrndq_f32(x); }
AOT_INLINE aot_vf aot_vf_even(aot_vf a, aot_vf b) { return vuzp1q_f32(a, b); }
AOT_INLINE aot_vf aot_vf_odd(aot_vf a, aot_vf b) { return vuzp2q_f32(a, b); }
AOT_INLINE aot_vf aot_vf_zip_low(aot_vf a, aot_vf b) { return vzip1q_f32(a, b); }
AOT_INLINE aot_vf aot_vf_zip_high(aot_vf a, aot_vf b) { return vzip2q_f32(a, b); }
AOT_INLINE aot_vf aot_vf_add_pairs(aot_vf a, aot_vf b) { return vpaddq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_add_lanes(aot_vf x) { return vdupq_n_f32(vaddvq_f32(x)); }
AOT_INLINE aot_vf aot_vf_max_lanes(aot_vf x) { return vdupq_n_f32(vmaxvq_f32(x)); }
AOT_INLINE aot_vf aot_vf_min_lanes(aot_vf x) { return vdupq_n_f32(vminvq_f32(x)); }
AOT_INLINE aot_vi aot_vi_add_lanes(aot_vi x) { return vdupq_n_s32(vaddvq_s32(x)); }
AOT_INLINE aot_vi aot_vi_max_lanes(aot_vi x) { return vdupq_n_s32(vmaxvq_s32(x)); }

AOT_INLINE aot_vi aot_vi_mulhi(aot_vi a, aot_vi b)
{
    int64x2_t low = vmull_s32(vget_low_s32(a), vget_low_s32(b));
    return vuzp2q_s32(vreinterpretq_s32_s64(low), vreinterpretq_s32_s64(vmull_high_s32(a, b)));
}

/* `a` is one pair of int16. `b` holds the first of each lane's two weights, and then the second of each. */
AOT_INLINE aot_vi aot_vi_dot2(aot_vi a, aot_vi b, aot_vi sum)
{
    int16x8_t pair = vreinterpretq_s16_s32(a), weights = vreinterpretq_s16_s32(b);
    return vmlal_high_laneq_s16(vmlal_laneq_s16(sum, vget_low_s16(weights), pair, 0), weights, pair, 1);
}
