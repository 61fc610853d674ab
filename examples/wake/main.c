/* Listens to a microphone a block at a time, and wakes on a rising whistle. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "wake.h"

#define RATE    8000
#define WHISTLE 2048 /* samples */
#define SECONDS 5

/* In hertz a second. A whistle starts at each full second, and only the third rises. */
static const float sweeps[SECONDS] = {0.0f, -4000.0f, 4000.0f, 0.0f, -3500.0f};

/* Stands in for the buffer that a microphone's DMA fills. */
static void record(int16_t *block, int first_sample) {
    static uint32_t noise = 1;
    for (int k = 0; k < WAKE_INPUT_0_COUNT; k++) {
        const int sample = (first_sample + k) % RATE;
        const float sweep = sweeps[(first_sample + k) / RATE], time = (float)sample / RATE;
        const float pitch = 1500.0f + sweep * (time - (float)WHISTLE / RATE) / 2;
        const float whistle = sample < WHISTLE ? 0.4f * sinf(6.2831853f * pitch * time) : 0.0f;
        noise = noise * 1664525u + 1013904223u;
        block[k] = (int16_t)((int)(32768 * whistle) + (int)(noise >> 18) - 8192);
    }
}

int main(void) {
    int detections = 0, detected_at = 0;
    bool was_rising = false;

    wake_reset();
    for (int call = 0; call < SECONDS * RATE / WAKE_INPUT_0_COUNT; call++) {
        int16_t block[WAKE_INPUT_0_COUNT];
        float audio[WAKE_INPUT_0_COUNT], probability;
        record(block, call * WAKE_INPUT_0_COUNT);
        for (int k = 0; k < WAKE_INPUT_0_COUNT; k++) audio[k] = (float)block[k] / 32768;

        if (wake_run(audio, &probability) != 0) return 1;
        if (call < WAKE_WARMUP_CALLS) continue; /* the first window is not full yet */

        const bool is_rising = probability > (was_rising ? 0.2f : 0.9f);
        if (is_rising && !was_rising) {
            detected_at = (call + 1) * WAKE_INPUT_0_COUNT * 1000 / RATE;
            printf("A rising whistle at %d ms\n", detected_at);
            detections++;
        }
        was_rising = is_rising;
    }
    printf("%d bytes of state and %d of scratch\n", WAKE_STATE_SIZE, WAKE_SCRATCH_SIZE);
    return detections == 1 && detected_at > 2000 && detected_at < 2400 ? 0 : 1;
}
