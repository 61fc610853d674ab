/* Reads one handwritten digit. */
#include <stdio.h>

#include "digits.h"

static const unsigned char three[DIGITS_INPUT_0_COUNT] = {
    0, 2, 10, 14, 11, 1,  0, 0,
    0, 7, 15, 8,  16, 4,  0, 0,
    0, 1, 1,  6,  15, 1,  0, 0,
    0, 0, 0,  15, 9,  0,  0, 0,
    0, 0, 1,  16, 15, 9,  1, 0,
    0, 0, 0,  1,  6,  15, 8, 0,
    0, 2, 8,  4,  6,  15, 7, 0,
    0, 2, 13, 16, 15, 9,  0, 0,
};

int main(void) {
    float scores[DIGITS_OUTPUT_0_COUNT];
    if (digits_run(three, scores) != 0) return 1;

    int best = 0;
    for (int digit = 1; digit < DIGITS_OUTPUT_0_COUNT; digit++)
        if (scores[digit] > scores[best]) best = digit;
    printf("This is a %d, with probability %.3f\n", best, (double)scores[best]);
    return best == 3 ? 0 : 1;
}
