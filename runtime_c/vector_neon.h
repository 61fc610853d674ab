/* What NEON has on both 32-bit and 64-bit Arm. */
#include <arm_neon.h>

#define AOT_LANES 4

typedef float32x4_t aot_vf;

typedef int32x4_t aot_vi;

typedef uint32x4_t aot_vm;

AOT_INLINE aot_vm aot_vm_and(aot_vm a, aot_vm b) { return vandq_u32(a, b); }
AOT_INLINE aot_vm aot_vm_or(aot_vm a, aot_vm b) { return vorrq_u32(a, b); }
AOT_INLINE aot_vm aot_vm_xor(aot_vm a, aot_vm b) { return veorq_u32(a, b); }
AOT_INLINE aot_vm aot_vm_not(aot_vm a) { return vmvnq_u32(a); }

AOT_INLINE aot_vf aot_vf_splat(float x) { return vdupq_n_f32(x); }
AOT_INLINE aot_vf aot_vf_load(const float *p) { return vld1q_f32(p); }
AOT_INLINE void aot_vf_store(float *p, aot_vf x) { vst1q_f32(p, x); }
AOT_INLINE aot_vf aot_vf_add(aot_vf a, aot_vf b) { return vaddq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_sub(aot_vf a, aot_vf b) { return vsubq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_mul(aot_vf a, aot_vf b) { return vmulq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_neg(aot_vf x) { return vnegq_f32(x); }
AOT_INLINE aot_vf aot_vf_abs(aot_vf x) { return vabsq_f32(x); }
AOT_INLINE aot_vf aot_vf_max(aot_vf a, aot_vf b) { return vmaxq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_min(aot_vf a, aot_vf b) { return vminq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_at_least(aot_vf x, aot_vf low) { return vmaxq_f32(x, low); }
AOT_INLINE aot_vf aot_vf_at_most(aot_vf x, aot_vf high) { return vminq_f32(x, high); }
AOT_INLINE aot_vm aot_vf_eq(aot_vf a, aot_vf b) { return vceqq_f32(a, b); }
AOT_INLINE aot_vm aot_vf_lt(aot_vf a, aot_vf b) { return vcltq_f32(a, b); }
AOT_INLINE aot_vm aot_vf_le(aot_vf a, aot_vf b) { return vcleq_f32(a, b); }
AOT_INLINE aot_vf aot_vf_where(aot_vm m, aot_vf a, aot_vf b) { return vbslq_f32(m, a, b); }
AOT_INLINE aot_vi aot_vf_to_int(aot_vf x) { return vcvtq_s32_f32(x); }
AOT_INLINE aot_vi aot_vf_bits(aot_vf x) { return vreinterpretq_s32_f32(x); }
AOT_INLINE aot_vf aot_vf_splatx2(const float *p) { float32x2_t pair = vld1_f32(p); return vcombine_f32(pair, pair); }
AOT_INLINE aot_vf aot_vf_splatx4(const float *p) { return vld1q_f32(p); }

AOT_INLINE aot_vi aot_vi_splat(int32_t x) { return vdupq_n_s32(x); }
AOT_INLINE aot_vi aot_vi_load(const int32_t *p) { return vld1q_s32(p); }
AOT_INLINE aot_vi aot_vi_load_i16(const int16_t *p) { return vmovl_s16(vld1_s16(p)); }
AOT_INLINE aot_vi aot_vi_load_u16(const uint16_t *p) { return vreinterpretq_s32_u32(vmovl_u16(vld1_u16(p))); }
AOT_INLINE aot_vi aot_vi_load_i8(const int8_t *p) { return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(aot_word(p)))))); }
AOT_INLINE aot_vi aot_vi_load_u8(const uint8_t *p) { return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_s32(vdup_n_s32(aot_word(p))))))); }
AOT_INLINE aot_vi aot_vi_load_i16x2(const int16_t *p) { return vreinterpretq_s32_s16(vld1q_s16(p)); }
AOT_INLINE aot_vi aot_vi_load_i8x2(const int8_t *p) { return vreinterpretq_s32_s16(vmovl_s8(vld1_s8(p))); }
AOT_INLINE void aot_vi_store(int32_t *p, aot_vi x) { vst1q_s32(p, x); }
AOT_INLINE void aot_vi_store_i16(int16_t *p, aot_vi x) { vst1_s16(p, vmovn_s32(x)); }
AOT_INLINE aot_vi aot_vi_add(aot_vi a, aot_vi b) { return vreinterpretq_s32_u32(vaddq_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b))); }
AOT_INLINE aot_vi aot_vi_sub(aot_vi a, aot_vi b) { return vreinterpretq_s32_u32(vsubq_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b))); }
AOT_INLINE aot_vi aot_vi_mul(aot_vi a, aot_vi b) { return vreinterpretq_s32_u32(vmulq_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b))); }
AOT_INLINE aot_vi aot_vi_mla(aot_vi a, aot_vi b, aot_vi sum) { return vmlaq_s32(sum, a, b); }
AOT_INLINE aot_vi aot_vi_min(aot_vi a, aot_vi b) { return vminq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_max(aot_vi a, aot_vi b) { return vmaxq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_and(aot_vi a, aot_vi b) { return vandq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_or(aot_vi a, aot_vi b) { return vorrq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_xor(aot_vi a, aot_vi b) { return veorq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_shl(aot_vi x, uint8_t n) { return vshlq_s32(x, vdupq_n_s32(n)); }
AOT_INLINE aot_vi aot_vi_shr(aot_vi x, uint8_t n) { return x >> n; }
AOT_INLINE aot_vi aot_vi_shift_count(aot_vi n) { return vreinterpretq_s32_u32(vminq_u32(vreinterpretq_u32_s32(n), vdupq_n_u32(32))); }
AOT_INLINE aot_vi aot_vi_shl_each(aot_vi x, aot_vi n) { return vshlq_s32(x, aot_vi_shift_count(n)); }
AOT_INLINE aot_vi aot_vi_shr_each(aot_vi x, aot_vi n) { return vshlq_s32(x, vnegq_s32(aot_vi_shift_count(n))); }
AOT_INLINE aot_vi aot_vi_mulq31(aot_vi a, aot_vi b) { return vqrdmulhq_s32(a, b); }
AOT_INLINE aot_vm aot_vi_eq(aot_vi a, aot_vi b) { return vceqq_s32(a, b); }
AOT_INLINE aot_vm aot_vi_lt(aot_vi a, aot_vi b) { return vcltq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_where(aot_vm m, aot_vi a, aot_vi b) { return vbslq_s32(m, a, b); }
AOT_INLINE aot_vf aot_vi_to_float(aot_vi x) { return vcvtq_f32_s32(x); }
AOT_INLINE aot_vf aot_vi_as_float(aot_vi x) { return vreinterpretq_f32_s32(x); }

AOT_INLINE void aot_vi_store_i8(int8_t *p, aot_vi x)
{
    int16x4_t halves = vmovn_s32(x);
    int32_t word = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(halves, halves))), 0);
    AOT_MEMCPY(p, &word, sizeof word);
}
