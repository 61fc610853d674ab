/* Maps, pooling, reductions and copies with the DSP extension, which holds four int8 or two int16 in a word.
   An accumulator is named for its operation, its elements' type and its channels. */
#include <stddef.h>
#include <stdint.h>

AOT_INLINE int32_t aot_mulhi(int32_t a, int32_t b) { __asm__("smmul %0, %1, %2" : "=r"(a) : "r"(a), "r"(b)); return a; }
AOT_INLINE int32_t aot_mulhi_add(int32_t a, int32_t b, int32_t c) { __asm__("smmla %0, %1, %2, %3" : "=r"(a) : "r"(a), "r"(b), "r"(c)); return a; }
AOT_INLINE int32_t aot_rounded_mulhi_add(int32_t a, int32_t b, int32_t c) { __asm__("smmlar %0, %1, %2, %3" : "=r"(a) : "r"(a), "r"(b), "r"(c)); return a; }
AOT_INLINE int32_t aot_add_without_overflow(int32_t a, int32_t b) { __asm__("qadd %0, %1, %2" : "=r"(a) : "r"(a), "r"(b)); return a; }
AOT_INLINE void aot_store_word(void *to, int32_t word) { __asm__("str %1, %0" : "=m"(*(int8_t (*)[4])to) : "r"(word)); }
AOT_INLINE void aot_copy_word(void *to, const void *from) { aot_store_word(to, aot_word(from)); }

/* Where they overlap, y starts at or below x. */
static void aot_copy_bytes(void *destination, const void *source, ptrdiff_t count)
{
    int8_t *y = destination;
    const int8_t *x = source, *end = x + count - count % 16;
    for (; x != end; x += 16, y += 16) {
        int32_t a = aot_word(x), b = aot_word(x + 4), c = aot_word(x + 8), d = aot_word(x + 12);
        aot_store_word(y, a), aot_store_word(y + 4, b), aot_store_word(y + 8, c), aot_store_word(y + 12, d);
    }
    for (end += count & 12; x != end; x += 4, y += 4) aot_copy_word(y, x);
    for (end += count & 3; x != end; x++, y++) *y = *x;
}

/* Of 4 or more. */
static void aot_fill_bytes(void *destination, int byte, ptrdiff_t count)
{
    int8_t *y = destination, *end = y + count - count % 16;
    const int32_t word = (int32_t)((uint8_t)byte * 0x01010101u);
    for (; y != end; y += 16) aot_store_word(y, word), aot_store_word(y + 4, word), aot_store_word(y + 8, word), aot_store_word(y + 12, word);
    for (end += count & 12; y != end; y += 4) aot_store_word(y, word);
    if (count & 3) aot_store_word(y + (count & 3) - 4, word); /* it overlaps the word before */
}

/* `sel` picks each part by the flags of the subtraction. */
#define AOT_SELECT(subtract, order, total, p) \
    int32_t next = aot_word(p), difference; \
    __asm__(subtract " %1, " order "\n\tsel %0, %0, %2" : "+r"(total), "=&r"(difference) : "r"(next) : "cc"); \
    return total

typedef int32_t aot_max_i8x4;

AOT_INLINE aot_max_i8x4 aot_max_i8x4_start(void) { return -0x7f7f7f80; }
AOT_INLINE aot_max_i8x4 aot_max_i8x4_first(const int8_t *p) { return aot_word(p); }
AOT_INLINE aot_max_i8x4 aot_max_i8x4_next(aot_max_i8x4 total, const int8_t *p) { AOT_SELECT("ssub8", "%0, %2", total, p); }
AOT_INLINE void aot_max_i8x4_store(int8_t *p, aot_max_i8x4 total) { aot_store_word(p, total); }

typedef int32_t aot_max_i16x2;

AOT_INLINE aot_max_i16x2 aot_max_i16x2_start(void) { return -0x7fff8000; }
AOT_INLINE aot_max_i16x2 aot_max_i16x2_first(const int16_t *p) { return aot_word(p); }
AOT_INLINE aot_max_i16x2 aot_max_i16x2_next(aot_max_i16x2 total, const int16_t *p) { AOT_SELECT("ssub16", "%0, %2", total, p); }
AOT_INLINE void aot_max_i16x2_store(int16_t *p, aot_max_i16x2 total) { aot_store_word(p, total); }

/* Four int16, which hold the sums of 256 elements. */
typedef struct { int32_t even, odd; } aot_add_i8x4;

AOT_INLINE aot_add_i8x4 aot_add_i8x4_start(void) { aot_add_i8x4 total = {0, 0}; return total; }
AOT_INLINE aot_add_i8x4 aot_add_i8x4_first(const int8_t *p) { return aot_add_i8x4_next(aot_add_i8x4_start(), p); }

AOT_INLINE aot_add_i8x4 aot_add_i8x4_next(aot_add_i8x4 total, const int8_t *p)
{
    int32_t word = aot_word(p);
    __asm__("sxtab16 %0, %1, %2" : "=r"(total.even) : "r"(total.even), "r"(word));
    __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(total.odd) : "r"(total.odd), "r"(word));
    return total;
}

AOT_INLINE void aot_add_i8x4_store(int32_t *p, aot_add_i8x4 total)
{
    p[0] = (int16_t)total.even;
    p[1] = (int16_t)total.odd;
    p[2] = total.even >> 16;
    p[3] = total.odd >> 16;
}

/* Of 16 or more. The last words may overlap those before them. */
static int8_t aot_row_max_i8(const int8_t *x, ptrdiff_t count)
{
    const int8_t *last = x + count - 4;
    aot_max_i8x4 total = aot_max_i8x4_first(last);
    int8_t lanes[4];
    for (; x + 12 <= last; x += 16) {
        total = aot_max_i8x4_next(aot_max_i8x4_next(total, x), x + 4);
        total = aot_max_i8x4_next(aot_max_i8x4_next(total, x + 8), x + 12);
    }
    for (; x < last; x += 4) total = aot_max_i8x4_next(total, x);
    aot_max_i8x4_store(lanes, total);
    lanes[0] = lanes[0] > lanes[1] ? lanes[0] : lanes[1];
    lanes[2] = lanes[2] > lanes[3] ? lanes[2] : lanes[3];
    return lanes[0] > lanes[2] ? lanes[0] : lanes[2];
}

/* Adds four int8, each plus 128. */
AOT_INLINE uint32_t aot_add_bytes(uint32_t total, const int8_t *p)
{
    __asm__("usada8 %0, %1, %2, %0" : "+r"(total) : "r"((uint32_t)aot_word(p) ^ 0x80808080u), "r"(0));
    return total;
}

static int32_t aot_row_add_i8(const int8_t *x, ptrdiff_t count)
{
    const int8_t *end = x + count - count % 16;
    uint32_t total = (0 - (uint32_t)(end - x)) * 128;
    for (; x != end; x += 16) total = aot_add_bytes(aot_add_bytes(aot_add_bytes(aot_add_bytes(total, x), x + 4), x + 8), x + 12);
    for (end += count % 16; x != end; x++) total += (uint32_t)*x;
    return (int32_t)total;
}
