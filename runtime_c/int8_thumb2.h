/* int8 products for Cortex-M3, and for later cores without DSP instructions. */
#include <stddef.h>
#include <stdint.h>

/* Three pixels times a matrix, two channels at a time. The depth is a multiple of 4. */
AOT_APART void aot_multiply(const int32_t *panel, ptrdiff_t depth, const int32_t *stream, const int32_t *end, void *const *out)
{
    const int8_t *last = (const int8_t *)panel + 3 * depth;
    for (ptrdiff_t channel = 0; stream != end; channel += 2) {
        uint32_t a0 = (uint32_t)stream[0], a1 = a0, a2 = a0;
        uint32_t b0 = (uint32_t)stream[1], b1 = b0, b2 = b0;
        const int8_t *x = (const int8_t *)panel, *w = (const int8_t *)(stream + 2);
        do {
#pragma GCC unroll 4
            for (int k = 0; k < 4; k++) {
                int32_t x0 = x[3 * k], x1 = x[3 * k + 1], x2 = x[3 * k + 2], v;
                AOT_COLUMN(a, w[2 * k]);
                AOT_COLUMN(b, w[2 * k + 1]);
            }
            x += 12, w += 8;
        } while (x != last);
        stream = (const int32_t *)(const void *)w;
        int32_t *out0 = (int32_t *)out[0] + channel, *out1 = (int32_t *)out[1] + channel, *out2 = (int32_t *)out[2] + channel;
        out2[0] = (int32_t)a2, out2[1] = (int32_t)b2;
        out1[0] = (int32_t)a1, out1[1] = (int32_t)b1;
        out0[0] = (int32_t)a0, out0[1] = (int32_t)b0;
    }
}
