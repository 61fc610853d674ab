/* The DSP extension of Cortex-M4, M7, M33 and later. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

AOT_INLINE void aot_copy(int8_t *to, const int8_t *from, ptrdiff_t count)
{
    ptrdiff_t i = 0;
#pragma GCC unroll 8
    for (; i + 4 <= count; i += 4) {
        int32_t word = aot_word(from + i);
        __asm__("" : "+r"(word)); /* or the loop becomes a call */
        memcpy(to + i, &word, 4);
    }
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
