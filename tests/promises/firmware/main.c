/* Uses every name of the first release's generated C. Its argument is a weights blob for the dense model. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "counting.h"
#include "dense.h"
#include "digits.h"
#include "halving.h"
#include "hooks.h"
#include "lookup.h"
#include "small.h"
#include "total.h"
#include "twice.h"

static int copies, waits, steps;

void dma_queue(void *context, void *to, const void *from, size_t size) {
    assert(context == &copies && size <= 512);
    memcpy(to, from, size);
    copies++;
}

void dma_wait(void *context) { waits += context == &copies; }

void after_step(int step, const void *output, size_t size) { steps += step < DENSE_STEP_COUNT && output && size; }

int halve(const float *x, float *y) {
    for (int k = 0; k < 4; k++) y[k] = x[k] / 2;
    return x[0] < 0 ? 9 : 0;
}

static void plain(void) {
    static _Alignas(DIGITS_SCRATCH_ALIGN) char scratch[DIGITS_SCRATCH_SIZE];
    const int shape[DIGITS_INPUT_0_RANK] = DIGITS_INPUT_0_SHAPE, classes[DIGITS_OUTPUT_0_RANK] = DIGITS_OUTPUT_0_SHAPE;
    DIGITS_INPUT_0_TYPE image[DIGITS_INPUT_0_COUNT] = {16};
    DIGITS_OUTPUT_0_TYPE scores[DIGITS_OUTPUT_0_COUNT], again[DIGITS_OUTPUT_0_COUNT];

    assert(DIGITS_INPUT_COUNT == 1 && DIGITS_OUTPUT_COUNT == 1 && shape[3] == 1 && classes[1] == 10);
    assert(!strcmp(DIGITS_INPUT_0_NAME, "image") && !strcmp(DIGITS_OUTPUT_0_NAME, "scores"));
    assert(!strcmp(DIGITS_TARGET, "generic") && !strcmp(DIGITS_CFLAGS, "") && DIGITS_HASH != SMALL_HASH);
    assert(!digits_run(image, scores) && !digits_run_in(scratch, image, again));
    assert(!memcmp(scores, again, sizeof scores));
    assert(!digits_self_test() && !digits_self_test_in(digits_scratch()) && DIGITS_ERROR_SELF_TEST == 4);
}

static void in_scratch(void) {
    int8_t *image = (int8_t *)small_scratch() + SMALL_INPUT_0_OFFSET;
    int8_t *scores = (int8_t *)small_scratch() + SMALL_OUTPUT_0_OFFSET;
    int8_t outside[SMALL_INPUT_0_COUNT], copied[SMALL_OUTPUT_0_COUNT];

    memset(outside, SMALL_INPUT_0_ZERO_POINT, sizeof outside);
    assert(!small_run(outside, copied) && SMALL_INPUT_0_SCALE > 0 && SMALL_OUTPUT_0_SCALE > 0);
    memcpy(image, outside, sizeof outside);
    assert(!small_run(image, scores) && !memcmp(scores, copied, sizeof copied));
}

static void with_state(void) {
    static _Alignas(TOTAL_SCRATCH_ALIGN) char scratch[TOTAL_SCRATCH_SIZE];
    static _Alignas(TOTAL_STATE_ALIGN) char state[TOTAL_STATE_SIZE];
    float x[2] = {1, 2}, y[2];

    assert(!total_run_in(scratch, state, x, y) && !total_run_in(scratch, state, x, y) && y[1] == -4);
    total_reset_in(state);
    assert(!total_run_in(scratch, state, x, y) && y[1] == -2);
}

static void statuses(void) {
    int32_t index[3] = {3, 2, 1};
    int64_t found[LOOKUP_OUTPUT_0_COUNT], limit = 3;
    size_t shape[LOOKUP_OUTPUT_0_RANK];
    float x[4] = {1, 2, 3, 4}, y[4];

    assert(!lookup_run(index, found, shape) && shape[0] == 1 && shape[1] == 2 && found[0] == 0 && found[1] == 2);
    index[1] = 4;
    assert(lookup_run(index, found, shape) == LOOKUP_ERROR_INDEX && LOOKUP_ERROR_INDEX == 1);
    assert(!counting_run(x, &limit, y) && y[0] == 8);
    limit = 9;
    assert(counting_run(x, &limit, y) == COUNTING_ERROR_LOOP && COUNTING_ERROR_LOOP == 2);
    assert(!twice_run(x, y) && y[3] == 8);
    assert(!halving_run(x, y) && y[3] == 2);
    x[0] = -1;
    assert(halving_run(x, y) == 9);
}

static const char *with_weights(const char *path) {
    static _Alignas(DENSE_WEIGHTS_ALIGN) char weights[DENSE_WEIGHTS_SIZE];
    FILE *file = fopen(path, "rb");
    size_t size = fread(weights, 1, sizeof weights, file);
    float x[32] = {0, 1}, y[64];

    fclose(file);
    assert(DENSE_SCRATCH_TCM_SIZE <= 4096 && DENSE_SCRATCH_SRAM_SIZE >= 1 && DENSE_ERROR_WEIGHTS == 3);
    if (dense_check_weights(weights, size) == DENSE_ERROR_WEIGHTS) return "turned away";
    assert(!dense_run(weights, &copies, x, y) && y[63] == 127 && copies && waits && steps);
    assert(!dense_run_in(dense_scratch_tcm(), dense_scratch_sram(), weights, &copies, x, y) && y[0] == 64);
    return "accepted";
}

int main(int count, char **arguments) {
    assert(count == 2);
    plain();
    in_scratch();
    with_state();
    statuses();
    puts(with_weights(arguments[1]));
    return 0;
}
