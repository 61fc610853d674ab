/* Reads one handwritten digit with a TensorFlow Lite model. Each comment names what a line replaces. */
#include <math.h>
#include <stdio.h>

#include "lite.h"

static const unsigned char three[LITE_INPUT_0_COUNT] = {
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
    int8_t *scratch = lite_scratch();                        /* the tensor arena */
    int8_t *image = scratch + LITE_INPUT_0_OFFSET;           /* interpreter.input(0)->data.int8 */
    int8_t *scores = scratch + LITE_OUTPUT_0_OFFSET;         /* interpreter.output(0)->data.int8 */

    for (int k = 0; k < LITE_INPUT_0_COUNT; k++) {
        float steps = three[k] / 16.0f / LITE_INPUT_0_SCALE; /* input->params.scale */
        image[k] = (int8_t)(lroundf(steps) + LITE_INPUT_0_ZERO_POINT);
    }
    if (lite_run(image, scores) != 0) return 1;              /* interpreter.Invoke() */

    int best = 0;
    for (int digit = 1; digit < LITE_OUTPUT_0_COUNT; digit++)
        if (scores[digit] > scores[best]) best = digit;
    float probability = (float)(scores[best] - LITE_OUTPUT_0_ZERO_POINT) * LITE_OUTPUT_0_SCALE;
    printf("This is a %d, with probability %.3f\n", best, (double)probability);
    return best == 3 ? 0 : 1;
}
