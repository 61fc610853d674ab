/* Helium's integer instructions, on Cortex-M55 and M85. A mask has a bit for each byte. */
#include <arm_mve.h>

#define AOT_LANES 4

typedef int32x4_t aot_vi;

typedef mve_pred16_t aot_vm;

AOT_INLINE aot_vm aot_vm_and(aot_vm a, aot_vm b) { return a & b; }
AOT_INLINE aot_vm aot_vm_or(aot_vm a, aot_vm b) { return a | b; }
AOT_INLINE aot_vm aot_vm_xor(aot_vm a, aot_vm b) { return a ^ b; }
AOT_INLINE aot_vm aot_vm_not(aot_vm a) { return (aot_vm)~a; }

/* gcc takes a load or store intrinsic to touch only the first lane, and moves accesses to the others across it. */
#define AOT_IN_MEMORY(name, type, element) typedef type name __attribute__((aligned(sizeof(element)), may_alias))

#define AOT_WIDEN(instruction, x, p, type) __asm__(instruction " %q0, [%1]" : "=w"(x) : "l"(p), "m"(*(const type (*)[4])(p)))

#define AOT_NARROW(instruction, x, p, type) __asm__(instruction " %q1, [%2]" : "=m"(*(type (*)[4])(p)) : "w"(x), "l"(p))

AOT_INLINE aot_vi aot_vi_splat(int32_t x) { return vdupq_n_s32(x); }
AOT_INLINE aot_vi aot_vi_load(const int32_t *p) { AOT_IN_MEMORY(words, aot_vi, *p); return *(const words *)p; }
AOT_INLINE aot_vi aot_vi_load_i16(const int16_t *p) { aot_vi x; AOT_WIDEN("vldrh.s32", x, p, int16_t); return x; }
AOT_INLINE aot_vi aot_vi_load_u16(const uint16_t *p) { aot_vi x; AOT_WIDEN("vldrh.u32", x, p, uint16_t); return x; }
AOT_INLINE aot_vi aot_vi_load_i8(const int8_t *p) { aot_vi x; AOT_WIDEN("vldrb.s32", x, p, int8_t); return x; }
AOT_INLINE aot_vi aot_vi_load_u8(const uint8_t *p) { aot_vi x; AOT_WIDEN("vldrb.u32", x, p, uint8_t); return x; }
AOT_INLINE void aot_vi_store(int32_t *p, aot_vi x) { AOT_IN_MEMORY(words, aot_vi, *p); *(words *)p = x; }
AOT_INLINE void aot_vi_store_i16(int16_t *p, aot_vi x) { AOT_NARROW("vstrh.32", x, p, int16_t); }
AOT_INLINE void aot_vi_store_i8(int8_t *p, aot_vi x) { AOT_NARROW("vstrb.32", x, p, int8_t); }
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
AOT_INLINE aot_vi aot_vi_shift_count(aot_vi n) { return vreinterpretq_s32_u32(vminq_u32(vreinterpretq_u32_s32(n), vdupq_n_u32(32))); }
AOT_INLINE aot_vi aot_vi_shl_each(aot_vi x, aot_vi n) { return vshlq_s32(x, aot_vi_shift_count(n)); }
AOT_INLINE aot_vi aot_vi_shr_each(aot_vi x, aot_vi n) { return vshlq_s32(x, vnegq_s32(aot_vi_shift_count(n))); }
AOT_INLINE aot_vi aot_vi_mulq31(aot_vi a, aot_vi b) { return vqrdmulhq_s32(a, b); }
AOT_INLINE aot_vm aot_vi_eq(aot_vi a, aot_vi b) { return vcmpeqq_s32(a, b); }
AOT_INLINE aot_vm aot_vi_lt(aot_vi a, aot_vi b) { return vcmpltq_s32(a, b); }
AOT_INLINE aot_vi aot_vi_where(aot_vm m, aot_vi a, aot_vi b) { return vpselq_s32(a, b, m); }
AOT_INLINE aot_vi aot_vi_add_lanes(aot_vi x) { return vdupq_n_s32(vaddvq_s32(x)); }
AOT_INLINE aot_vi aot_vi_max_lanes(aot_vi x) { return vdupq_n_s32(vmaxvq_s32(INT32_MIN, x)); }
