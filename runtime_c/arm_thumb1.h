/* The Cortex-M0, which multiplies only to 32 bits. */
#include <stdint.h>

AOT_INLINE int32_t aot_mulhi(int32_t a, int32_t b)
{
    int32_t a_low = a & 0xFFFF, a_high = a >> 16, b_low = b & 0xFFFF, b_high = b >> 16;
    int32_t middle = a_high * b_low + (int32_t)((uint32_t)a_low * (uint32_t)b_low >> 16);
    return a_high * b_high + (middle >> 16) + ((a_low * b_high + (middle & 0xFFFF)) >> 16);
}

/* As in scalar.h, but in the eight registers that most instructions can use. */
#define AOT_BARRIER(value) __asm__ volatile("" : "+l"(value) : : "memory")
