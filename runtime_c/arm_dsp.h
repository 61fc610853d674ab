/* The DSP extension of Cortex-M4, M7, M33 and later. */
#include <stddef.h>
#include <stdint.h>

/* These cores take words at any address, though clang assumes that they do not. */
AOT_INLINE int32_t aot_word(const void *bytes)
{
    int32_t word;
    __asm__("ldr %0, %1" : "=r"(word) : "m"(*(const int8_t (*)[4])bytes));
    return word;
}

AOT_INLINE void aot_copy(int8_t *to, const int8_t *from, ptrdiff_t count)
{
    ptrdiff_t i = 0;
#pragma GCC unroll 8
    for (; i + 4 <= count; i += 4) __asm__("str %1, %0" : "=m"(*(int8_t (*)[4])(to + i)) : "r"(aot_word(from + i)));
    for (; i < count; i++) to[i] = from[i];
}

/* Each four int8 become two pairs of int16, in every third word of the panel. */
AOT_INLINE void aot_widen(int32_t *panel, ptrdiff_t pixel, ptrdiff_t place, const int8_t *from, ptrdiff_t count)
{
    panel += pixel + place / 4 * 6;
#pragma GCC unroll 12
    for (ptrdiff_t i = 0; i < count / 4; i++) {
        int32_t word = aot_word(from + 4 * i), even, odd;
        __asm__("sxtb16 %0, %1" : "=r"(even) : "r"(word));
        __asm__("sxtb16 %0, %1, ror #8" : "=r"(odd) : "r"(word));
        panel[6 * i] = even;
        panel[6 * i + 3] = odd;
    }
}
