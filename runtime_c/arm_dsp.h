/* The DSP extension of Cortex-M4, M7, M33 and later. */
#include <stdint.h>

/* These cores take words at any address, though clang assumes that they do not. */
AOT_INLINE int32_t aot_word(const void *bytes)
{
    int32_t word;
    __asm__("ldr %0, %1" : "=r"(word) : "m"(*(const int8_t (*)[4])bytes));
    return word;
}

/* Compilers would scatter the loads, which are quicker in a row. */
AOT_INLINE int32_t aot_quintic(const int32_t *c, int32_t x)
{
    int32_t sum, c4, c3, c2, c1, c0;
    __asm__("ldr %0, [%6, #20]\n\tldr %1, [%6, #16]\n\tldr %2, [%6, #12]\n\tldr %3, [%6, #8]\n\tldr %4, [%6, #4]\n\tldr %5, [%6]"
            : "=&r"(sum), "=&r"(c4), "=&r"(c3), "=&r"(c2), "=&r"(c1), "=r"(c0) : "r"(c), "m"(*(const int32_t (*)[6])c));
    return aot_mulhi_add(x, aot_mulhi_add(x, aot_mulhi_add(x, aot_mulhi_add(x, aot_mulhi_add(x, sum, c4), c3), c2), c1), c0);
}
