/* Functions for microcontrollers, whose C libraries take two to three times as long.
   docs/targets.md gives the error bounds, and tests/runtime_c holds the functions to them. */
#include <math.h>
#include <stdint.h>

/* Whether |x| is above a limit, or NaN. Integers compare sooner than floats. */
AOT_INLINE int aot_beyond(float x, float limit) { return AOT_RARELY(aot_bitsf(x) << 1 > aot_bitsf(limit) << 1); }

AOT_INLINE float aot_with_sign(float magnitude, float x) { return aot_from_bitsf(aot_bitsf(magnitude) | (aot_bitsf(x) & 0x80000000u)); }

/* Finds the whole n and the small result for which e^x = 2^n * (1 + result). n is given as a float's exponent field. */
AOT_INLINE float aot_split_expf(float x, uint32_t *exponent)
{
    float rounded = x * 1.442695f + 12582912.0f, n = rounded - 12582912.0f;
    float r = (x - n * 0.693359375f) + n * 2.1219444e-4f, square = r * r;
    float low = r * 0.16666543f + 0.5f, high = (r * 0.008366589f + 0.04166628f) + square * 0.0013946458f;
    *exponent = aot_bitsf(rounded) << 23;
    return r + square * (low + square * high);
}

/* A result that would be subnormal is zero. */
AOT_INLINE float aot_inline_expf(float x)
{
    uint32_t exponent;
    float small;
    if (aot_beyond(x, 87.33f)) {
        if (x < 0) return 0;
        if (!(x <= 88.72283f)) return x + AOT_INFINITYF;
    }
    small = aot_split_expf(x, &exponent);
    return aot_from_bitsf(aot_bitsf(small + 1) + exponent);
}

static float aot_expf(float x) { return aot_inline_expf(x); }

/* c[0] + c[1] x + ... + c[5] x^5, where x has 32 bits of fraction. */
AOT_INLINE int32_t aot_quintic(const int32_t *c, int32_t x)
{
    return c[0] + aot_mulhi(x, c[1] + aot_mulhi(x, c[2] + aot_mulhi(x, c[3] + aot_mulhi(x, c[4] + aot_mulhi(x, c[5])))));
}

AOT_INLINE float aot_from_q31(int32_t x) { return (float)x * 4.65661287e-10f; }
AOT_INLINE float aot_from_uq32(uint32_t x) { return (float)x * 2.32830644e-10f; }

/* 2^32 / (1 + e^x), of 2^28 x up to 6.25: a polynomial round each multiple of a half, through its Chebyshev nodes.
   Integers multiply and add in one step, and need no floating-point unit. */
AOT_INLINE uint32_t aot_falling_sigmoid(uint32_t x)
{
    static const int32_t pieces[13][6] = {
        {2147483647, -536870900, -259, 11186916, -7294, -269799},
        {1621524843, -504666628, 30899303, 8621789, -1158136, -150960},
        {1155094623, -422220913, 48777957, 3161010, -1371521, 55695},
        {783511660, -320289568, 50857874, -1402785, -836547, 133232},
        {511972647, -225472007, 42929887, -3476376, -236162, 96991},
        {325808399, -150546584, 31926831, -3634326, 102611, 40481},
        {203692573, -97016137, 21953629, -2946641, 208020, 5773},
        {125895072, -61102403, 14380114, -2111305, 196904, -7656},
        {77250184, -37930372, 9141479, -1412946, 150112, -9995},
        {47188560, -23335050, 5705559, -908903, 103512, -8359},
        {28745577, -14276592, 3521360, -571129, 67651, -5996},
        {17481109, -8704978, 2158520, -353885, 42890, -3997},
        {10619836, -5296788, 1317642, -217432, 26712, -2561},
    };
    return (uint32_t)aot_quintic(pieces[(x + (1u << 26)) >> 27], (int32_t)(x << 5));
}

/* Beyond 6, e^-|x| is so small that three terms of a series stand for the division. */
static float aot_far_sigmoidf(float x)
{
    const float e = aot_inline_expf(-aot_fabsf(x)), small = e - e * (e - e * e);
    return x > 0 ? 1 - small : small;
}

AOT_INLINE float aot_inline_sigmoidf(float x)
{
    uint32_t fixed, sign;
    if (aot_beyond(x, 6)) return aot_far_sigmoidf(x);
    fixed = (uint32_t)(int32_t)(x * 268435456.0f);
    sign = (uint32_t)((int32_t)fixed >> 31);
    return aot_from_uq32(aot_falling_sigmoid(fixed ^ sign) ^ ~sign);
}

/* 2 sigmoid(2x) - 1, but for small x, whose digits that would lose. */
AOT_INLINE float aot_inline_tanhf(float x)
{
    uint32_t sign = (uint32_t)((int32_t)aot_bitsf(x) >> 31), half;
    if (aot_bitsf(x) << 1 < aot_bitsf(0.125f) << 1) return x * (1 - x * x * (0.3333306f - x * x * 0.1323f));
    if (aot_beyond(x, 3)) return 2 * aot_far_sigmoidf(2 * x) - 1;
    half = 0x7fffffffu - aot_falling_sigmoid((uint32_t)(int32_t)(x * 536870912.0f) ^ sign);
    return aot_from_q31((int32_t)(half ^ sign));
}

static float aot_sigmoidf(float x) { return aot_inline_sigmoidf(x); }

static float aot_tanhf(float x) { return aot_inline_tanhf(x); }

static float aot_expm1f(float x)
{
    uint32_t exponent;
    float small, power;
    if (aot_beyond(x, 20)) return x < 0 ? -1 : aot_expf(x);
    small = aot_split_expf(x, &exponent);
    power = aot_from_bitsf(exponent + 0x3f800000);
    return small * power + (power - 1);
}

/* A polynomial round each multiple of a quarter. */
static float aot_erff(float x)
{
    static const float pieces[17][6] = {
        {0.0f, 1.1283791f, 0.0f, -0.3761227f, 0.0f, 0.11220995f},
        {0.2763264f, 1.0600141f, -0.264998f, -0.30916736f, 0.12603423f, 0.079612255f},
        {0.5204999f, 0.8787826f, -0.43938443f, -0.14646491f, 0.18191017f, 0.0074699037f},
        {0.71115565f, 0.6429311f, -0.4821946f, 0.026784873f, 0.15005761f, -0.052740462f},
        {0.8427008f, 0.41510752f, -0.4151081f, 0.13836594f, 0.069290735f, -0.06877094f},
        {0.92290014f, 0.23652112f, -0.29565433f, 0.167535f, -0.0056621763f, -0.04708134f},
        {0.96610516f, 0.11893029f, -0.17839809f, 0.13875301f, -0.044146538f, -0.014995133f},
        {0.9866717f, 0.05277499f, -0.09235748f, 0.090158574f, -0.047891654f, 0.0064590676f},
        {0.9953223f, 0.020666985f, -0.04133404f, 0.04822369f, -0.034433525f, 0.012996607f},
        {0.9985373f, 0.007142319f, -0.016069822f, 0.021724699f, -0.019151082f, 0.010639131f},
        {0.999593f, 0.0021782843f, -0.0054453267f, 0.008349975f, -0.008687907f, 0.0061320527f},
        {0.9998994f, 0.0005862775f, -0.0016120342f, 0.0027602508f, -0.003297027f, 0.0027734467f},
        {0.9999779f, 0.00013925321f, -0.0004176572f, 0.000789017f, -0.0010617676f, 0.001027242f},
        {0.9999957f, 2.9189097e-05f, -9.482781e-05f, 0.0001957732f, -0.00029278584f, 0.00031846296f},
        {0.9999993f, 5.3994513e-06f, -1.8887185e-05f, 4.2282973e-05f, -6.955613e-05f, 8.371708e-05f},
        {0.9999999f, 8.8143906e-07f, -3.3026822e-06f, 7.966099e-06f, -1.4298092e-05f, 1.8819706e-05f},
        {1.0f, 1.2698396e-07f, -5.0736134e-07f, 1.3113275e-06f, -2.5514296e-06f, 3.6392767e-06f},
    };
    float rounded, d, square;
    const float *c;
    if (aot_beyond(x, 4)) return x > 0 ? 1 : x < 0 ? -1 : x;
    rounded = aot_fabsf(x) + 3145728.0f;
    d = aot_fabsf(x) - (rounded - 3145728.0f);
    square = d * d;
    c = pieces[aot_bitsf(rounded) & 31];
    d = c[0] + d * (c[1] + (d * c[2] + square * ((c[3] + d * c[4]) + square * c[5])));
    return aot_with_sign(d, x);
}

/* x = 2^n * (1 + f), with 1 + f between the square roots of a half and of two. */
static float aot_logf(float x)
{
    int32_t n = 0, exponent;
    float f, square, p;
    if (AOT_RARELY(aot_bitsf(x) - 0x00800000u >= 0x7f000000u)) {
        if (x <= 0) return x == 0 ? -AOT_INFINITYF : aot_from_bitsf(0x7fc00000u);
        if (!(x < 1)) return x;
        x *= 8388608;
        n = -23;
    }
    exponent = ((int32_t)aot_bitsf(x) - 0x3f3504f3) >> 23;
    f = aot_from_bitsf(aot_bitsf(x) - ((uint32_t)exponent << 23)) - 1;
    square = f * f;
    p = (f * -0.16551585f + 0.19963491f) + square * (f * -0.14428566f + 0.14883418f + square * 0.089824125f);
    p = (f * 0.33333933f - 0.49999982f) + square * (f * p - 0.2500259f);
    return (float)(n + exponent) * 0.6931472f + (p * square + f);
}

/* The factor makes up for what 1 + x has lost in rounding. */
static float aot_log1pf(float x)
{
    float sum = x + 1, kept = sum - 1;
    return kept == 0 ? x : kept == x ? aot_logf(sum) : aot_logf(sum) * (x / kept);
}
