/* Stages of Stockham's FFT of `size` complex numbers. `step` is the product of the earlier stages' radices, and `roots` are
   the twiddle factors. A butterfly's inputs lie `in_stride` floats apart, and its outputs `out_stride`. */
#include <stddef.h>

typedef struct { float re, im; } aot_complex;

AOT_INLINE aot_complex aot_complex_load(const float *p) { aot_complex z = {p[0], p[1]}; return z; }
AOT_INLINE void aot_complex_store(float *p, aot_complex z) { p[0] = z.re, p[1] = z.im; }
AOT_INLINE aot_complex aot_complex_mul(aot_complex a, aot_complex b) { aot_complex z = {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; return z; }

/* The transform of four numbers. */
#define AOT_BUTTERFLY(x, in_stride) \
    const aot_complex a = aot_complex_load(x), b = aot_complex_load(x + in_stride); \
    const aot_complex c = aot_complex_load(x + 2 * in_stride), d = aot_complex_load(x + 3 * in_stride); \
    const aot_complex even_sum = {a.re + c.re, a.im + c.im}, even_diff = {a.re - c.re, a.im - c.im}; \
    const aot_complex odd_sum = {b.re + d.re, b.im + d.im}, odd_diff = {b.re - d.re, b.im - d.im}; \
    const aot_complex z0 = {even_sum.re + odd_sum.re, even_sum.im + odd_sum.im}; \
    const aot_complex z1 = {even_diff.re + odd_diff.im, even_diff.im - odd_diff.re}; \
    const aot_complex z2 = {even_sum.re - odd_sum.re, even_sum.im - odd_sum.im}; \
    const aot_complex z3 = {even_diff.re - odd_diff.im, even_diff.im + odd_diff.re}

static void aot_fft_radix4(float *y, const float *x, const float *roots, ptrdiff_t size, ptrdiff_t step)
{
    const ptrdiff_t in_stride = size / 2, out_stride = 2 * step;
    for (const float *first = x, *last = x + in_stride; x != last; y += 3 * out_stride) {
        ptrdiff_t twiddle = x - first;
        AOT_BARRIER(twiddle); /* or gcc keeps more pointers going than it has registers */
        const aot_complex w1 = aot_complex_load(roots + twiddle), w2 = aot_complex_load(roots + 2 * twiddle), w3 = aot_complex_load(roots + 3 * twiddle);
        const float *end = x + out_stride;
        do {
            AOT_BUTTERFLY(x, in_stride);
            aot_complex_store(y, z0);
            aot_complex_store(y + out_stride, aot_complex_mul(z1, w1));
            aot_complex_store(y + 2 * out_stride, aot_complex_mul(z2, w2));
            aot_complex_store(y + 3 * out_stride, aot_complex_mul(z3, w3));
            x += 2, y += 2;
        } while (x != end);
    }
}

/* All its twiddle factors are 1. */
static void aot_fft_last_radix4(float *y, const float *x, const float *roots, ptrdiff_t size, ptrdiff_t step)
{
    const ptrdiff_t in_stride = size / 2;
    (void)roots, (void)step;
    for (const float *end = x + in_stride; x != end; x += 2, y += 2) {
        AOT_BUTTERFLY(x, in_stride);
        aot_complex_store(y, z0), aot_complex_store(y + in_stride, z1);
        aot_complex_store(y + 2 * in_stride, z2), aot_complex_store(y + 3 * in_stride, z3);
    }
}
