/* Stands in for a microphone: noise at 8 kHz, with or without a 1 kHz beep. */
#include <stdbool.h>
#include <stdint.h>

static void record(float *audio, int count, bool beeping) {
    static const float tone[8] = {0.0f, 0.354f, 0.5f, 0.354f, 0.0f, -0.354f, -0.5f, -0.354f};
    static uint32_t noise = 1;
    for (int k = 0; k < count; k++) {
        noise = noise * 1664525u + 1013904223u;
        audio[k] = (float)(noise >> 16) / 32768.0f - 1.0f + (beeping ? tone[k % 8] : 0.0f);
    }
}
