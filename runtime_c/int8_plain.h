/* What the int8 products of cores without DSP instructions share. They load nothing unaligned. */
#include <stddef.h>
#include <stdint.h>

/* A tile's sums need every register, so its loop is kept apart from the kernel's. */
#if defined(__GNUC__)
#define AOT_APART static __attribute__((noinline))
#else
#define AOT_APART static
#endif

/* Stops gcc from loading so far ahead that the sums no longer fit in registers. */
#if defined(__GNUC__)
#define AOT_SETTLE(a, b, c) __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c) : : "memory")
#else
#define AOT_SETTLE(a, b, c) (void)0
#endif

/* Adds the inputs x0, x1 and x2, each times one weight, to the sums s0, s1 and s2. */
#define AOT_COLUMN(s, weight) \
    v = weight; \
    s##0 += (uint32_t)(x0 * v), s##1 += (uint32_t)(x1 * v), s##2 += (uint32_t)(x2 * v); \
    AOT_SETTLE(s##0, s##1, s##2)

/* The panel has the inputs of three pixels in turn. */
AOT_INLINE void aot_widen(int32_t *panel, ptrdiff_t pixel, ptrdiff_t place, const int8_t *from, ptrdiff_t count)
{
    int8_t *to = (int8_t *)panel + pixel + 3 * place;
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < count; i++) to[3 * i] = from[i];
}
