/* Scalar operations that C lacks. A model gets only those that it uses. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define AOT_INLINE static inline __attribute__((always_inline))
#else
#define AOT_INLINE static inline
#endif

/* Where the compiler assumes that all numbers are finite, as Keil's does, the largest stands for infinity. */
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#define AOT_INFINITYF 3.40282347e38f
#else
#define AOT_INFINITYF INFINITY
#endif

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#define AOT_INFINITY 1.7976931348623157e308
#else
#define AOT_INFINITY HUGE_VAL
#endif

/* Under -fno-builtin and -ffreestanding, only this name spares a call. */
#if defined(__GNUC__)
#define AOT_BUILTIN(name) __builtin_##name
#else
#define AOT_BUILTIN(name) name
#endif

#define AOT_MEMCPY(to, from, size) AOT_BUILTIN(memcpy)(to, from, size)

#if defined(__GNUC__)
#define AOT_RARELY(condition) (__builtin_expect(condition, 0) != 0)
#else
#define AOT_RARELY(condition) (condition)
#endif

AOT_INLINE float aot_fabsf(float x) { return AOT_BUILTIN(fabsf)(x); }
AOT_INLINE float aot_sqrtf(float x) { return AOT_BUILTIN(sqrtf)(x); }

/* Under -std=c99, gcc fuses nothing by itself. */
AOT_INLINE float aot_fmaf(float a, float b, float c)
{
#if defined(__FP_FAST_FMAF) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    return AOT_BUILTIN(fmaf)(a, b, c);
#else
    return a * b + c;
#endif
}

AOT_INLINE double aot_fma(double a, double b, double c) { return a * b + c; }

/* NaN wins. */
AOT_INLINE float aot_minf(float a, float b) { return a < b || isnan(a) ? a : b; }
AOT_INLINE float aot_maxf(float a, float b) { return a > b || isnan(a) ? a : b; }
AOT_INLINE double aot_min(double a, double b) { return a < b || isnan(a) ? a : b; }
AOT_INLINE double aot_max(double a, double b) { return a > b || isnan(a) ? a : b; }

/* Of an index that is not negative, such as a row's place in a ring. The unsigned remainder is the cheaper. */
#define AOT_MOD(index, size) ((ptrdiff_t)((size_t)(index) % (size)))

/* Defined where C's is not: a divisor of 0 gives 0, and INT32_MIN / -1 wraps. */
AOT_INLINE int32_t aot_divide(int32_t a, int32_t b) { return b == 0 ? 0 : b == -1 ? (int32_t)(0 - (uint32_t)a) : a / b; }

/* The remainder with the divisor's sign. */
static inline float aot_modf(float a, float b)
{
    float rest = fmodf(a, b);
    return rest == 0 ? copysignf(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double aot_mod(double a, double b)
{
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline int64_t aot_modulo(int64_t a, int64_t b)
{
    int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline uint64_t aot_power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base) {
        if (exponent & 1) result *= base;
    }
    return result;
}

static inline int64_t aot_signed_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return (int64_t)aot_power((uint64_t)base, (uint64_t)exponent);
}

AOT_INLINE int32_t aot_mulq31(int32_t a, int32_t b) { return (int32_t)(uint32_t)(((int64_t)a * b + 0x40000000) >> 31); }

/* Counts the leading zeros among the lowest `bits`. */
AOT_INLINE int aot_clz(uint64_t x, int bits)
{
    x &= UINT64_MAX >> (64 - bits);
#if defined(__GNUC__)
    return x ? __builtin_clzll(x) - (64 - bits) : bits;
#else
    for (; x; x >>= 1) bits--;
    return bits;
#endif
}

AOT_INLINE int32_t aot_mulhi(int32_t a, int32_t b) { return (int32_t)(((int64_t)a * b) >> 32); }

/* Rounds ties to even, and saturates. NaN counts as zero. */
AOT_INLINE int32_t aot_quantizef(float steps, int32_t zero_point, int32_t low, int32_t high)
{
    float lowest = (float)(low - zero_point), highest = (float)(high - zero_point);
    float limited = steps >= highest ? highest : steps > lowest ? steps : isnan(steps) ? 0 : lowest;
    return zero_point + ((int32_t)aot_bitsf(limited + 12582912.0f) - 0x4b400000); /* the sum has no fraction bits */
}

static inline int64_t aot_quantize(double steps, double zero_point, double low, double high)
{
    double level = (isnan(steps) ? 0 : rint(steps)) + zero_point;
    return (int64_t)(level > high ? high : level < low ? low : level);
}

AOT_INLINE uint32_t aot_bitsf(float x) { uint32_t bits; AOT_MEMCPY(&bits, &x, sizeof x); return bits; }
AOT_INLINE uint64_t aot_bits(double x) { uint64_t bits; AOT_MEMCPY(&bits, &x, sizeof x); return bits; }
AOT_INLINE float aot_from_bitsf(uint32_t bits) { float x; AOT_MEMCPY(&x, &bits, sizeof x); return x; }
AOT_INLINE double aot_from_bits(uint64_t bits) { double x; AOT_MEMCPY(&x, &bits, sizeof x); return x; }
AOT_INLINE float aot_from_bfloat16(uint16_t bits) { return aot_from_bitsf((uint32_t)bits << 16); }
AOT_INLINE int32_t aot_word(const void *bytes) { int32_t word; AOT_MEMCPY(&word, bytes, sizeof word); return word; }

/* No step makes a subnormal float, which some CPUs take as zero. */
AOT_INLINE float aot_from_float16(uint16_t bits)
{
    const uint32_t size = bits & 0x7FFFu, sign = (uint32_t)(bits & 0x8000u) << 16;
    const uint32_t normal = (size << 13) + (size < 0x7C00u ? 112u << 23 : 224u << 23);
    return aot_from_bitsf(sign | (size < 0x400u ? aot_bitsf((float)size * 5.96046448e-8f) : normal));
}

/* Rounds to the nearest, with ties to even. The last place of 0.5f is that of a subnormal float16. */
AOT_INLINE uint16_t aot_to_float16(float x)
{
    const uint32_t size = aot_bitsf(x) & 0x7FFFFFFFu, sign = aot_bitsf(x) >> 16 & 0x8000u;
    const uint32_t normal = (size - (112u << 23) + 0xFFFu + (size >> 13 & 1u)) >> 13;
    const uint32_t subnormal = aot_bitsf(aot_from_bitsf(size) + 0.5f) - aot_bitsf(0.5f);
    if (size > 0x7F800000u) return 0x7E00u;
    return (uint16_t)(sign | (size < 113u << 23 ? subnormal : normal < 0x7C00u ? normal : 0x7C00u));
}

AOT_INLINE ptrdiff_t aot_least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* Of a window that starts at `origin`, the first tap inside the input. */
AOT_INLINE ptrdiff_t aot_first_tap(ptrdiff_t origin, ptrdiff_t dilation)
{
    return origin < 0 ? (dilation - 1 - origin) / dilation : 0;
}

/* Of a window that starts at `origin`, the tap after the last one inside the input. */
AOT_INLINE ptrdiff_t aot_end_tap(ptrdiff_t origin, ptrdiff_t dilation, ptrdiff_t inputs, ptrdiff_t taps)
{
    ptrdiff_t inside = (inputs - origin + dilation - 1) / dilation;
    return inside < taps ? inside : taps;
}

/* An optimisation barrier. Without it, gcc loads so far ahead that a tile's sums no longer fit in registers. */
#if defined(__GNUC__)
#define AOT_BARRIER(value) __asm__ volatile("" : "+r"(value) : : "memory")
#else
#define AOT_BARRIER(value) (void)0
#endif

#define AOT_ACCUMULATE(sum, x, weight) sum += (uint32_t)(x * weight); AOT_BARRIER(sum)
