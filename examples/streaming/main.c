/* Two microphones share one model and one scratch buffer. Each has its own state. */
#include <stdalign.h>
#include <stdio.h>

#include "beep.h"
#include "microphone.h"

#define FRAMES 400

static struct {
    alignas(BEEP_STATE_ALIGN) unsigned char state[BEEP_STATE_SIZE];
    int right;
} streams[2];

int main(void) {
    for (int s = 0; s < 2; s++) beep_reset_in(streams[s].state);

    for (int frame = 0; frame < FRAMES; frame++) {
        for (int s = 0; s < 2; s++) {
            bool beeping = (frame / 100) % 2 == s; /* they take turns */
            float audio[BEEP_INPUT_0_COUNT], probability;
            record(audio, BEEP_INPUT_0_COUNT, beeping);
            if (beep_run_in(beep_scratch(), streams[s].state, audio, &probability) != 0) return 1;
            streams[s].right += (probability > 0.5f) == beeping;
        }
    }

    for (int s = 0; s < 2; s++) printf("Stream %d: %d of %d frames are right\n", s, streams[s].right, FRAMES);
    return streams[0].right > FRAMES * 9 / 10 && streams[1].right > FRAMES * 9 / 10 ? 0 : 1;
}
