/* What the page sees of the model: where its input and output lie, and a function that runs it. */
#include "digits.h"

static unsigned char pixels[DIGITS_INPUT_0_COUNT];
static float scores[DIGITS_OUTPUT_0_COUNT];

__attribute__((export_name("pixels"))) unsigned char *pixels_address(void) { return pixels; }

__attribute__((export_name("scores"))) float *scores_address(void) { return scores; }

__attribute__((export_name("run"))) int run(void) { return digits_run(pixels, scores); }
