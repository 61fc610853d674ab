/* The DSP extension of Cortex-M4, M7, M33 and later. */
#include <stdint.h>

/* These cores take words at any address, though clang assumes that they do not. */
AOT_INLINE int32_t aot_word(const void *bytes)
{
    int32_t word;
    __asm__("ldr %0, %1" : "=r"(word) : "m"(*(const int8_t (*)[4])bytes));
    return word;
}
