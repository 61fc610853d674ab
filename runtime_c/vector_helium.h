/* Helium's integer instructions, on Cortex-M55 and M85. A mask has a bit for each byte. */
#include <arm_mve.h>

#define AOT_LANES 4

typedef int32x4_t aot_vi;

typedef mve_pred16_t aot_vm;

AOT_INLINE aot_vm aot_vm_and(aot_vm a, aot_vm b) { return a & b; }
AOT_INLINE aot_vm aot_vm_or(aot_vm a, aot_vm b) { return a | b; }
AOT_INLINE aot_vm aot_vm_xor(aot_vm a, aot_vm b) { return a ^ b; }
AOT_INLINE aot_vm aot_vm_not(aot_vm a) { return (aot_vm)~a; }

AOT_INLINE aot_vi aot_vi_splat(int32_t x) { return vdupq_n_s32(x); }
AOT_INLINE aot_vi aot_vi_load(const int32_t *p) { return vldrwq_s32(p); }
AOT_INLINE aot_vi aot_vi_load_i16(const int16_t *p) { return vldrhq_s32(p); }
AOT_INLINE aot_vi aot_vi_load_u16(const uint16_t *p) { return (aot_vi)vldrhq_u32(p); }
AOT_INLINE aot_vi aot_vi_load_i8(const int8_t *p) { return vldrbq_s32(p); }
AOT_INLINE aot_vi aot_vi_load_u8(const uint8_t *p) { return (aot_vi)vldrbq_u32(p); }
AOT_INLINE void aot_vi_store(int32_t *p, aot_vi x) { vstrwq_s32(p, x); }
AOT_INLINE void aot_vi_store_i16(int16_t *p, aot_vi x) { vstrhq_s32(p, x); }
AOT_INLINE void aot_vi_store_i8(int8_t *p, aot_vi x) { vstrbq_s32(p, x); }
AOT_INLINE aot_vi aot_vi_add(aot_vi a, aot_vi b) { return (aot_vi)((uint32x4_t)a + (uint32x4_t)b); }
AOT_INLINE aot_vi aot_vi_sub(aot_vi a, aot_vi b) { return (aot_vi)((uint32x4_t)a - (uint32x4_t)b); }
AOT_INLINE aot_vi aot_vi_mul(aot_vi a, aot_vi b) { return (aot_vi)((uint32x4_t)a * (uint32x4_t)b); }
AOT_INLINE aot_vi aot_vi_mulhi(aot_vi a, aot_vi b) { return vmulhq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_min(aot_vi a, aot_vi b) { return vminq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_max(aot_vi a, aot_vi b) { return vmaxq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_and(aot_vi a, aot_vi b) { return a & b; }
AOT_INLINE aot_vi aot_vi_or(aot_vi a, aot_vi b) { return a | b; }
AOT_INLINE aot_vi aot_vi_xor(aot_vi a, aot_vi b) { return a ^ b; }
AOT_INLINE aot_vi aot_vi_shl(aot_vi x, uint8_t n) { return (aot_vi)((uint32x4_t)x << n); }
AOT_INLINE aot_vi aot_vi_shr(aot_vi x, uint8_t n) { return x >> n; }
AOT_INLINE aot_vm aot_vi_eq(aot_vi a, aot_vi b) { return vcmpeqq_s32(a, b); }
AOT_INLINE aot_vm aot_vi_lt(aot_vi a, aot_vi b) { return vcmpltq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_where(aot_vm m, aot_vi a, aot_vi b) { return vpselq_s32(a, b, m); }
AOT_INLINE aot_vi aot_vi_add_lanes(aot_vi x) { return vdupq_n_s32(vaddvq_s32(x)); }
AOT_INLINE aot_vi aot_vi_max_lanes(aot_vi x) { return vdupq_n_s32(vmaxvq_s32(INT32_MIN, x)); }

/* The last vector may overlap the one before it. */
AOT_INLINE void aot_copy(void *destination, const void *source, ptrdiff_t count)
{
    int8_t *to = destination;
    const int8_t *from = source;
    if (count < 16) {
        memcpy(to, from, (size_t)count);
        return;
    }
#pragma GCC unroll 6
    for (ptrdiff_t i = 0; i < count - 16; i += 16) vstrbq_s8(to + i, vldrbq_s8(from + i));
    vstrbq_s8(to + count - 16, vldrbq_s8(from + count - 16));
}
