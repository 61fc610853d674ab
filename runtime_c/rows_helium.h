/* Pooling, reductions, tables and copies with Helium, in lanes of 8 and 16 bits.
   An accumulator is named for its operation, its elements' type and its channels. */
#include <arm_mve.h>
#include <stddef.h>

#define AOT_LOAD(instruction, x, p, type, count) __asm__(instruction " %q0, [%1]" : "=w"(x) : "l"(p), "m"(*(const type (*)[count])(p)))

#define AOT_STORE(instruction, x, p, type, count) __asm__(instruction " %q1, [%2]" : "=m"(*(type (*)[count])(p)) : "w"(x), "l"(p))

typedef int8x16_t aot_max_i8x16;

AOT_INLINE aot_max_i8x16 aot_max_i8x16_start(void) { return vdupq_n_s8(INT8_MIN); }
AOT_INLINE aot_max_i8x16 aot_max_i8x16_first(const int8_t *p) { aot_max_i8x16 x; AOT_LOAD("vldrb.s8", x, p, int8_t, 16); return x; }
AOT_INLINE aot_max_i8x16 aot_max_i8x16_next(aot_max_i8x16 total, const int8_t *p) { return vmaxq_s8(total, aot_max_i8x16_first(p)); }
AOT_INLINE void aot_max_i8x16_store(int8_t *p, aot_max_i8x16 total) { AOT_STORE("vstrb.8", total, p, int8_t, 16); }

typedef int16x8_t aot_max_i8x8;

AOT_INLINE aot_max_i8x8 aot_max_i8x8_start(void) { return vdupq_n_s16(INT8_MIN); }
AOT_INLINE aot_max_i8x8 aot_max_i8x8_first(const int8_t *p) { aot_max_i8x8 x; AOT_LOAD("vldrb.s16", x, p, int8_t, 8); return x; }
AOT_INLINE aot_max_i8x8 aot_max_i8x8_next(aot_max_i8x8 total, const int8_t *p) { return vmaxq_s16(total, aot_max_i8x8_first(p)); }
AOT_INLINE void aot_max_i8x8_store(int8_t *p, aot_max_i8x8 total) { AOT_STORE("vstrb.16", total, p, int8_t, 8); }

typedef int16x8_t aot_max_i16x8;

AOT_INLINE aot_max_i16x8 aot_max_i16x8_start(void) { return vdupq_n_s16(INT16_MIN); }
AOT_INLINE aot_max_i16x8 aot_max_i16x8_first(const int16_t *p) { aot_max_i16x8 x; AOT_LOAD("vldrh.s16", x, p, int16_t, 8); return x; }
AOT_INLINE aot_max_i16x8 aot_max_i16x8_next(aot_max_i16x8 total, const int16_t *p) { return vmaxq_s16(total, aot_max_i16x8_first(p)); }
AOT_INLINE void aot_max_i16x8_store(int16_t *p, aot_max_i16x8 total) { AOT_STORE("vstrh.16", total, p, int16_t, 8); }

/* It holds the sums of 256 elements. */
typedef int16x8_t aot_add_i8x8;

AOT_INLINE aot_add_i8x8 aot_add_i8x8_start(void) { return vdupq_n_s16(0); }
AOT_INLINE aot_add_i8x8 aot_add_i8x8_first(const int8_t *p) { aot_add_i8x8 x; AOT_LOAD("vldrb.s16", x, p, int8_t, 8); return x; }
AOT_INLINE aot_add_i8x8 aot_add_i8x8_next(aot_add_i8x8 total, const int8_t *p) { return vaddq_s16(total, aot_add_i8x8_first(p)); }

AOT_INLINE void aot_add_i8x8_store(int32_t *p, aot_add_i8x8 total)
{
    int16_t narrow[8];
    AOT_STORE("vstrh.16", total, narrow, int16_t, 8);
    aot_vi_store(p, aot_vi_load_i16(narrow));
    aot_vi_store(p + 4, aot_vi_load_i16(narrow + 4));
}

/* Runs `body` on each vector of %[count] elements. The last may be part of a vector. */
#define AOT_EACH_VECTOR(bits, body) "wlstp." #bits " lr, %[count], 2f\n1:\n\t" body "\n\tletp lr, 1b\n2:"

/* Where they overlap, y starts at or below x. */
AOT_INLINE void aot_copy_bytes(void *y, const void *x, ptrdiff_t count)
{
    __asm__ volatile(AOT_EACH_VECTOR(8, "vldrb.8 q0, [%[x]], #16\n\tvstrb.8 q0, [%[y]], #16")
                     : [x] "+r"(x), [y] "+r"(y) : [count] "r"(count) : "lr", "d0", "d1", "memory");
}

AOT_INLINE void aot_fill_bytes(void *y, int byte, ptrdiff_t count)
{
    __asm__ volatile("vdup.8 q0, %[byte]\n\t" AOT_EACH_VECTOR(8, "vstrb.8 q0, [%[y]], #16")
                     : [y] "+&r"(y) : [byte] "r"(byte), [count] "r"(count) : "lr", "d0", "d1", "memory");
}

/* y[i] = table[x[i]]. y may be x. */
AOT_INLINE void aot_lookup_bytes(void *y, const void *x, const void *table, ptrdiff_t count)
{
    __asm__ volatile(AOT_EACH_VECTOR(8, "vldrb.8 q0, [%[x]], #16\n\tvldrb.u8 q1, [%[table], q0]\n\tvstrb.8 q1, [%[y]], #16")
                     : [x] "+&r"(x), [y] "+&r"(y) : [table] "r"(table), [count] "r"(count) : "lr", "d0", "d1", "d2", "d3", "memory");
}

/* Sums go to an even register. */
#define AOT_ROW_OF_BYTES(start, instruction) \
    register int32_t total __asm__("r2") = start; \
    __asm__(AOT_EACH_VECTOR(8, "vldrb.8 q0, [%[x]], #16\n\t" instruction) \
            : [x] "+&r"(x), [total] "+&r"(total) : [count] "r"(count) : "lr", "d0", "d1", "memory")

AOT_INLINE int8_t aot_row_max_i8(const int8_t *x, ptrdiff_t count) { AOT_ROW_OF_BYTES(INT8_MIN, "vmaxv.s8 %[total], q0"); return (int8_t)total; }
AOT_INLINE int32_t aot_row_add_i8(const int8_t *x, ptrdiff_t count) { AOT_ROW_OF_BYTES(0, "vaddva.s8 %[total], q0"); return total; }
AOT_INLINE int32_t aot_row_add_squares_i8(const int8_t *x, ptrdiff_t count) { AOT_ROW_OF_BYTES(0, "vmlava.s8 %[total], q0, q0"); return total; }
