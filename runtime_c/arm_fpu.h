/* The floating-point unit of Cortex-M4 and later. */
#include <stdint.h>

/* `vcvtr` rounds ties to even, saturates, and takes NaN as zero. */
AOT_INLINE int32_t aot_nearestf(int32_t zero_point, float steps)
{
    int32_t whole;
    __asm__("vcvtr.s32.f32 %1, %1\n\tvmov %0, %1" : "=r"(whole), "+t"(steps));
    return aot_add_without_overflow(whole, zero_point);
}

/* The same of x / scale, for 8 bits, in the upper half of a word. Compilers take the reciprocal out of the loop. A product
   with it is within 4 / 65536 of the quotient, so this divides only near a tie, or if the reciprocal is no normal float. */
AOT_INLINE int32_t aot_nearest_quotientf(int32_t zero_point, float x, float scale)
{
    const uint32_t is_ordinary = (aot_bitsf(scale) >> 23 & 255) - 2 < 250, fraction = is_ordinary * 0xfff0u;
    float steps = x * (1 / scale);
    int32_t fixed;
    __asm__("vcvt.s32.f32 %1, %1, #16\n\tvmov %0, %1" : "=r"(fixed), "+t"(steps));
    fixed = AOT_SATURATE(fixed, 30) + (zero_point * 65536 + 0x8008);
    if (AOT_RARELY(!((uint32_t)fixed & fraction))) {
        const int32_t whole = aot_nearestf(zero_point, x / scale);
        fixed = AOT_SATURATE(whole, 16) * 65536;
    }
    return fixed;
}

AOT_INLINE float aot_from_float16(uint16_t bits)
{
    float x;
    __asm__("vmov %0, %1\n\tvcvtb.f32.f16 %0, %0" : "=t"(x) : "r"((uint32_t)bits));
    return x;
}

/* One instruction converts and scales. */
#define AOT_FROM_FIXED(type, bits, x) \
    float result = aot_from_bitsf((uint32_t)x); \
    __asm__("vcvt.f32." type " %0, %0, #" bits : "+t"(result)); \
    return result

AOT_INLINE float aot_from_q31(int32_t x) { AOT_FROM_FIXED("s32", "31", x); }
AOT_INLINE float aot_from_uq32(uint32_t x) { AOT_FROM_FIXED("u32", "32", x); }

/* x * (high + low), rounded once. */
AOT_INLINE float aot_quotientf(float x, float high, float low)
{
    float sum = x * low;
    __asm__("vfma.f32 %0, %1, %2" : "+t"(sum) : "t"(x), "t"(high));
    return sum;
}

/* The C library's would look for a reason to set errno. */
AOT_INLINE float aot_sqrtf(float x) { __asm__("vsqrt.f32 %0, %1" : "=t"(x) : "t"(x)); return x; }

/* NaN wins, by way of the sum. The assembly overwrites the flags of FPSCR, and clang has no way to be told of that. */
#if defined(__clang__)
#define AOT_EXTREME(beats, loses, a, b) a = a beats b || __builtin_isnan(a) ? a : b
#else
#define AOT_EXTREME(beats, loses, a, b) \
    __asm__("vcmp.f32 %0, %1\n\tvmrs APSR_nzcv, fpscr\n\tit " loses "\n\tvmov" loses ".f32 %0, %1\n\t" \
            "it vs\n\tvaddvs.f32 %0, %0, %1" : "+t"(a) : "t"(b) : "cc", "vfpcc")
#endif

AOT_INLINE float aot_maxf(float a, float b) { AOT_EXTREME(>, "ls", a, b); return a; }
AOT_INLINE float aot_minf(float a, float b) { AOT_EXTREME(<, "ge", a, b); return a; }
