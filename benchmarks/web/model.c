/* Gives race.mjs the model, and the memory that holds its arguments. */
#include "binding.h"

static unsigned char image[IMAGE_SIZE] __attribute__((aligned(64)));

__attribute__((export_name("image"))) void *image_address(void) { return image; }

__attribute__((export_name("reset"))) void reset(void) { RESET(); }

__attribute__((export_name("run"))) int run(void) { return RUN(); }
