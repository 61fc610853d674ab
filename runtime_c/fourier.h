/* Stages of Stockham's FFT of `size` complex numbers. `step` is the product of the earlier stages' radices. */
#include <stddef.h>

typedef struct { float re, im; } aot_complex;

AOT_INLINE aot_complex aot_complex_load(const float *p) { aot_complex z = {p[0], p[1]}; return z; }
AOT_INLINE void aot_complex_store(float *p, aot_complex z) { p[0] = z.re, p[1] = z.im; }
AOT_INLINE aot_complex aot_complex_mul(aot_complex a, aot_complex b) { aot_complex z = {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; return z; }

/* The transform of four numbers that lie `far` floats apart. */
#define AOT_BUTTERFLY(x, far) \
    const aot_complex a = aot_complex_load(x), b = aot_complex_load(x + far); \
    const aot_complex c = aot_complex_load(x + 2 * far), d = aot_complex_load(x + 3 * far); \
    const aot_complex even_sum = {a.re + c.re, a.im + c.im}, even_gap = {a.re - c.re, a.im - c.im}; \
    const aot_complex odd_sum = {b.re + d.re, b.im + d.im}, odd_gap = {b.re - d.re, b.im - d.im}; \
    const aot_complex z0 = {even_sum.re + odd_sum.re, even_sum.im + odd_sum.im}; \
    const aot_complex z1 = {even_gap.re + odd_gap.im, even_gap.im - odd_gap.re}; \
    const aot_complex z2 = {even_sum.re - odd_sum.re, even_sum.im - odd_sum.im}; \
    const aot_complex z3 = {even_gap.re - odd_gap.im, even_gap.im + odd_gap.re}

static void aot_fft_radix4(float *y, const float *x, const float *roots, ptrdiff_t size, ptrdiff_t step)
{
    const ptrdiff_t far = size / 2, near = 2 * step;
    for (ptrdiff_t turn = 0; turn < far; turn += near, y += 3 * near) {
        const aot_complex w1 = aot_complex_load(roots + turn), w2 = aot_complex_load(roots + 2 * turn), w3 = aot_complex_load(roots + 3 * turn);
        const float *end = x + near;
        do {
            AOT_BUTTERFLY(x, far);
            aot_complex_store(y, z0);
            aot_complex_store(y + near, aot_complex_mul(z1, w1));
            aot_complex_store(y + 2 * near, aot_complex_mul(z2, w2));
            aot_complex_store(y + 3 * near, aot_complex_mul(z3, w3));
            x += 2, y += 2;
        } while (x != end);
    }
}

/* All its roots are one. */
static void aot_fft_last_radix4(float *y, const float *x, const float *roots, ptrdiff_t size, ptrdiff_t step)
{
    const ptrdiff_t far = size / 2;
    (void)roots, (void)step;
    for (const float *end = x + far; x != end; x += 2, y += 2) {
        AOT_BUTTERFLY(x, far);
        aot_complex_store(y, z0), aot_complex_store(y + far, z1);
        aot_complex_store(y + 2 * far, z2), aot_complex_store(y + 3 * far, z3);
    }
}
