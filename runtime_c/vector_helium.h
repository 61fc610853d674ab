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
AOT_INLINE aot_vi aot_vi_min_lanes(aot_vi x) { return vdupq_n_s32(vminvq_s32(INT32_MAX, x)); }
AOT_INLINE aot_vi aot_vi_max_lanes(aot_vi x) { return vdupq_n_s32(vmaxvq_s32(INT32_MIN, x)); }

AOT_INLINE int32_t aot_vi_first(aot_vi x) { return x[0]; }

/* With a scalar operand, which needs none of the eight vector registers. */
AOT_INLINE aot_vi aot_vi_add_by(aot_vi a, int32_t b) { __asm__("vadd.i32 %q0, %q1, %2" : "=w"(a) : "w"(a), "r"(b)); return a; }
AOT_INLINE aot_vi aot_vi_sub_by(aot_vi a, int32_t b) { __asm__("vsub.i32 %q0, %q1, %2" : "=w"(a) : "w"(a), "r"(b)); return a; }
AOT_INLINE aot_vi aot_vi_mul_by(aot_vi a, int32_t b) { return vmulq_n_s32(a, b); }
AOT_INLINE aot_vi aot_vi_mla_by(aot_vi a, int32_t b, aot_vi sum) { return vmlaq_n_s32(sum, a, b); }

/* Shifts right by up to 16 and 24 and saturates, for a store: only the low bits of each lane are then right.
   Each instruction rounds, as GNU as 2.40 encodes those that do not as if they did. */
#define AOT_VI_NARROW_I16(x, shift) __extension__({ aot_vi t_ = (x); \
    __asm__(".if %c1\n\tvqrshrnb.s32 %q0, %q0, %1\n\t.else\n\tvqmovnb.s32 %q0, %q0\n\t.endif" : "+w"(t_) : "n"(shift)); t_; })

#define AOT_VI_NARROW_I8(x, shift) __extension__({ aot_vi u_ = AOT_VI_NARROW_I16(x, (shift) < 16 ? (shift) : 16); \
    __asm__(".if %c1\n\tvqrshrnb.s16 %q0, %q0, %1\n\t.else\n\tvqmovnb.s16 %q0, %q0\n\t.endif" : "+w"(u_) : "n"((shift) < 16 ? 0 : (shift) - 16)); u_; })

/* Keeps gcc from moving other accesses across an intrinsic's. */
#define AOT_FENCED(statement) __asm__ volatile("" ::: "memory"); statement; __asm__ volatile("" ::: "memory")

/* gcc 12 gets a constant mask wrong. */
AOT_INLINE aot_vm aot_vm_first_n(int n) { return vctp32q((uint32_t)n); }
AOT_INLINE aot_vi aot_vi_load_n(const int32_t *p, int n) { aot_vi x; AOT_FENCED(x = vldrwq_z_s32(p, aot_vm_first_n(n))); return x; }
AOT_INLINE aot_vi aot_vi_load_i16_n(const int16_t *p, int n) { aot_vi x; AOT_FENCED(x = vldrhq_z_s32(p, aot_vm_first_n(n))); return x; }
AOT_INLINE aot_vi aot_vi_load_i8_n(const int8_t *p, int n) { aot_vi x; AOT_FENCED(x = vldrbq_z_s32(p, aot_vm_first_n(n))); return x; }
AOT_INLINE void aot_vi_store_n(int32_t *p, aot_vi x, int n) { AOT_FENCED(vstrwq_p_s32(p, x, aot_vm_first_n(n))); }
AOT_INLINE void aot_vi_store_i16_n(int16_t *p, aot_vi x, int n) { AOT_FENCED(vstrhq_p_s32(p, x, aot_vm_first_n(n))); }
AOT_INLINE void aot_vi_store_i8_n(int8_t *p, aot_vi x, int n) { AOT_FENCED(vstrbq_p_s32(p, x, aot_vm_first_n(n))); }

/* In bytes. A lane that is not in use repeats the last one. */
AOT_INLINE aot_vi aot_vi_offsets(ptrdiff_t step, int n)
{
    aot_vi offsets = {0, n > 1 ? step : 0, n > 2 ? 2 * step : (n - 1) * step, (n - 1) * step};
    return offsets;
}

/* The result may not share a register with the offsets. What is read must be constant, or the gather fenced. */
#define AOT_GATHER(instruction, x, p, offsets, scaled) \
    __asm__ volatile(instruction " %q0, [%1, %q2" scaled "]" : "=&w"(x) : "r"(p), "w"(offsets))

#define AOT_SCATTER(instruction, x, p, offsets) __asm__ volatile(instruction " %q0, [%1, %q2]" :: "w"(x), "r"(p), "w"(offsets) : "memory")

/* Lanes are stored in order, so those that are not in use must repeat the last one's value. */
AOT_INLINE aot_vi aot_vi_repeat_last(aot_vi x, int n) { return n == 4 ? x : aot_vi_where(aot_vm_first_n(n), x, aot_vi_splat(x[n - 1])); }

AOT_INLINE aot_vi aot_vi_gather(const int32_t *p, ptrdiff_t step, int n) { aot_vi x; AOT_FENCED(AOT_GATHER("vldrw.32", x, p, aot_vi_offsets(4 * step, n), "")); return x; }
AOT_INLINE aot_vi aot_vi_gather_i16(const int16_t *p, ptrdiff_t step, int n) { aot_vi x; AOT_FENCED(AOT_GATHER("vldrh.s32", x, p, aot_vi_offsets(2 * step, n), "")); return x; }
AOT_INLINE aot_vi aot_vi_gather_i8(const int8_t *p, ptrdiff_t step, int n) { aot_vi x; AOT_FENCED(AOT_GATHER("vldrb.s32", x, p, aot_vi_offsets(step, n), "")); return x; }
AOT_INLINE void aot_vi_scatter(int32_t *p, aot_vi x, ptrdiff_t step, int n) { AOT_SCATTER("vstrw.32", aot_vi_repeat_last(x, n), p, aot_vi_offsets(4 * step, n)); }
AOT_INLINE void aot_vi_scatter_i16(int16_t *p, aot_vi x, ptrdiff_t step, int n) { AOT_SCATTER("vstrh.32", aot_vi_repeat_last(x, n), p, aot_vi_offsets(2 * step, n)); }
AOT_INLINE void aot_vi_scatter_i8(int8_t *p, aot_vi x, ptrdiff_t step, int n) { AOT_SCATTER("vstrb.32", aot_vi_repeat_last(x, n), p, aot_vi_offsets(step, n)); }
AOT_INLINE aot_vi aot_vi_lookup(const int32_t *table, aot_vi i) { aot_vi x; AOT_GATHER("vldrw.32", x, table, i, ", uxtw #2"); return x; }
AOT_INLINE aot_vi aot_vi_lookup_i16(const int16_t *table, aot_vi i) { aot_vi x; AOT_GATHER("vldrh.s32", x, table, i, ", uxtw #1"); return x; }
AOT_INLINE aot_vi aot_vi_lookup_u16(const uint16_t *table, aot_vi i) { aot_vi x; AOT_GATHER("vldrh.u32", x, table, i, ", uxtw #1"); return x; }
AOT_INLINE aot_vi aot_vi_lookup_i8(const int8_t *table, aot_vi i) { aot_vi x; AOT_GATHER("vldrb.s32", x, table, i, ""); return x; }
AOT_INLINE aot_vi aot_vi_lookup_u8(const uint8_t *table, aot_vi i) { aot_vi x; AOT_GATHER("vldrb.u32", x, table, i, ""); return x; }
