/* The floating-point unit of Cortex-M4 and later. */
#include <stdint.h>

/* `vcvtr` rounds ties to even, saturates, and takes NaN as zero. */
AOT_INLINE int32_t aot_quantizef(float steps, int32_t zero_point, int32_t low, int32_t high)
{
    int32_t whole;
    __asm__("vcvtr.s32.f32 %1, %1\n\tvmov %0, %1" : "=r"(whole), "+t"(steps));
    return zero_point + (whole > high - zero_point ? high - zero_point : whole < low - zero_point ? low - zero_point : whole);
}

AOT_INLINE float aot_from_float16(uint16_t bits)
{
    float x;
    __asm__("vmov %0, %1\n\tvcvtb.f32.f16 %0, %0" : "=t"(x) : "r"((uint32_t)bits));
    return x;
}
