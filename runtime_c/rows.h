/* Whole runs of neighbouring elements, on any microcontroller. Each trip loads first, as loads in a row are quicker. */
#include <stddef.h>
#include <stdint.h>

/* y[i] = table[x[i]]. y may be x. */
static void aot_lookup_bytes(void *destination, const void *source, const void *entries, ptrdiff_t count)
{
    volatile uint8_t *y = destination; /* or gcc packs the bytes into words, which takes longer */
    const uint8_t *x = source, *table = entries, *end = x + count - count % 8;
    for (; x != end; x += 8, y += 8) {
        uint8_t a = x[0], b = x[1], c = x[2], d = x[3], e = x[4], f = x[5], g = x[6], h = x[7];
        a = table[a], b = table[b], c = table[c], d = table[d], e = table[e], f = table[f], g = table[g], h = table[h];
        y[0] = a, y[1] = b, y[2] = c, y[3] = d, y[4] = e, y[5] = f, y[6] = g, y[7] = h;
    }
    for (end += count % 8; x != end; x++, y++) *y = table[*x];
}

/* NaN wins. One comparison finds both a new extreme and a NaN. */
#define AOT_ROW_EXTREME(holds, extreme) \
    const float *end = x + count - count % 4; \
    float best = *x; \
    for (; x != end; x += 4) { \
        const float a = x[0], b = x[1], c = x[2], d = x[3]; \
        if (AOT_RARELY(!(best holds a && best holds b && best holds c && best holds d))) best = extreme(extreme(extreme(extreme(best, a), b), c), d); \
    } \
    for (end += count % 4; x != end; x++) best = extreme(best, *x); \
    return best

static float aot_row_max_f32(const float *x, ptrdiff_t count) { AOT_ROW_EXTREME(>=, aot_maxf); }

static float aot_row_min_f32(const float *x, ptrdiff_t count) { AOT_ROW_EXTREME(<=, aot_minf); }
