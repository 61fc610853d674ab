/* int8 products for Cortex-M0, which has eight handy registers and multiplies only to 32 bits. */
#include <stddef.h>
#include <stdint.h>

AOT_INLINE int32_t aot_mulhi(int32_t a, int32_t b)
{
    int32_t a_low = a & 0xFFFF, a_high = a >> 16, b_low = b & 0xFFFF, b_high = b >> 16;
    int32_t middle = a_high * b_low + (int32_t)((uint32_t)a_low * (uint32_t)b_low >> 16);
    return a_high * b_high + (middle >> 16) + ((a_low * b_high + (middle & 0xFFFF)) >> 16);
}

/* A word of the panel has an input of each of two pixels, plus 128, so that one multiplication gives two products. */
AOT_INLINE void aot_widen(int32_t *panel, ptrdiff_t pixel, ptrdiff_t place, const int8_t *from, ptrdiff_t count)
{
    int32_t *to = panel + place;
    if (pixel) {
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < count; i++) to[i] += ((uint8_t)from[i] ^ 128) << 16;
    } else {
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < count; i++) to[i] = (uint8_t)from[i] ^ 128;
    }
}

/* Two pixels times a matrix of weights plus 128. The depth is a multiple of 8. */
AOT_APART void aot_multiply(const int32_t *panel, ptrdiff_t depth, const int32_t *stream, const int32_t *end, void *const *out)
{
    const int32_t *last = panel + depth;
    uint32_t excess = 0, high_excess = 0;
    for (const int32_t *x = panel; x != last; x++) {
        excess -= (uint32_t)*x << 7;
        high_excess -= (uint32_t)*x << 7 >> 16;
    }
    for (ptrdiff_t channel = 0; stream != end; channel++) {
        uint32_t both = excess + (uint32_t)*stream * 0x10001, high = high_excess + (uint32_t)*stream;
        const int32_t *x = panel;
        const uint8_t *w = (const uint8_t *)(stream + 1);
        do {
#pragma GCC unroll 8
            for (int k = 0; k < 8; k++) {
                uint32_t products = (uint32_t)x[k] * w[k];
                both += products;
                high += products >> 16;
                AOT_SETTLE(both);
                AOT_SETTLE(high);
            }
            x += 8, w += 8;
        } while (x != last);
        stream = (const int32_t *)(const void *)w;
        ((int32_t *)out[1])[channel] = (int32_t)high;
        ((int32_t *)out[0])[channel] = (int32_t)(both - (high << 16));
    }
}
