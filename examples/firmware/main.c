/* Firmware in which an int8 image model and a streaming audio model take turns in one scratch buffer. */
#include <stdalign.h>
#include <stdio.h>

#include "../streaming/microphone.h"
#include "ear.h"
#include "eye.h"

static union {
    alignas(EYE_SCRATCH_ALIGN) unsigned char eye[EYE_SCRATCH_SIZE];
    alignas(EAR_SCRATCH_ALIGN) unsigned char ear[EAR_SCRATCH_SIZE];
} scratch;

/* State is apart from scratch, so it survives the other model's turn. */
static alignas(EAR_STATE_ALIGN) unsigned char ear_memory[EAR_STATE_SIZE];

/* Stands in for a camera that sees a 7. It writes straight to where the model reads. */
static void photograph(int8_t *image) {
    static const char picture[] = "..#####."
                                  "......#."
                                  ".....#.."
                                  "..#####."
                                  "....#..."
                                  "...#...."
                                  "...#...."
                                  "..##....";
    for (int k = 0; k < EYE_INPUT_0_COUNT; k++) image[k] = picture[k] == '#' ? INT8_MAX : EYE_INPUT_0_ZERO_POINT;
}

static int look(void) {
    int8_t *image = (int8_t *)scratch.eye + EYE_INPUT_0_OFFSET;
    int8_t *scores = (int8_t *)scratch.eye + EYE_OUTPUT_0_OFFSET;
    photograph(image);
    if (eye_run_in(scratch.eye, image, scores) != 0) return -1;
    int best = 0;
    for (int digit = 1; digit < EYE_OUTPUT_0_COUNT; digit++)
        if (scores[digit] > scores[best]) best = digit;
    return best;
}

static bool hears_beep(bool beeping) {
    float audio[EAR_INPUT_0_COUNT], probability;
    record(audio, EAR_INPUT_0_COUNT, beeping);
    return ear_run_in(scratch.ear, ear_memory, audio, &probability) == 0 && probability > 0.5f;
}

int main(void) {
    if (eye_self_test_in(scratch.eye) != 0) return 1;
    printf("%d bytes of scratch serve models that need %d and %d\n", (int)sizeof scratch, EYE_SCRATCH_SIZE,
           EAR_SCRATCH_SIZE);

    /* The beep starts at frame 30. */
    int sevens = 0, right = 0;
    ear_reset_in(ear_memory);
    for (int frame = 0; frame < 60; frame++) {
        right += hears_beep(frame >= 30) == (frame >= 30);
        sevens += look() == 7;
    }
    printf("Of 60 frames, heard %d right and saw a 7 in %d\n", right, sevens);
    return right >= 50 && sevens == 60 ? 0 : 1;
}
