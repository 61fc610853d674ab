/* Cortex-M3 and later. */
#include <stdint.h>

/* These are single instructions that compilers do not always find: gcc widens a product whose operand is the same on
   every trip of a loop, and adds a large constant in parts. */

/* To a signed number of `bits`. */
#define AOT_SATURATE(x, bits) __extension__({ int32_t s_; __asm__("ssat %0, %2, %1" : "=r"(s_) : "r"((int32_t)(x)), "n"(bits)); s_; })

#define AOT_SHIFT_AND_SATURATE(x, shift, bits) \
    __extension__({ int32_t s_; __asm__("ssat %0, %2, %1, asr %3" : "=r"(s_) : "r"((int32_t)(x)), "n"(bits), "n"(shift)); s_; })

AOT_INLINE int32_t aot_mulhi(int32_t a, int32_t b) { int32_t low; __asm__("smull %0, %1, %2, %3" : "=r"(low), "=r"(a) : "r"(a), "r"(b)); return a; }
AOT_INLINE int32_t aot_mul_add(int32_t a, int32_t b, int32_t c) { __asm__("mla %0, %1, %2, %3" : "=r"(a) : "r"(a), "r"(b), "r"(c)); return a; }

/* Of any a and a 16-bit b. A sum beyond 17 bits may saturate. */
AOT_INLINE int32_t aot_add_without_overflow(int32_t a, int32_t b) { return AOT_SATURATE(a, 24) + b; }
