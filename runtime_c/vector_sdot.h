/* NEON's dot product. */
#include <arm_neon.h>

/* Each lane holds four int8, whose products it sums. */
AOT_INLINE aot_vi aot_vi_dot4(aot_vi a, aot_vi b, aot_vi sum) { return vdotq_s32(sum, vreinterpretq_s8_s32(b), vreinterpretq_s8_s32(a)); }
AOT_INLINE aot_vi aot_vi_load_i8x4(const int8_t *p) { return vreinterpretq_s32_s8(vld1q_s8(p)); }
