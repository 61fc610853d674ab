/* Makes one call: of the function that the image's first byte names. The status comes back in its place. */
#include "image.h"

#if SANITIZE
#include <sanitizer/asan_interface.h>

static void poison_gaps(void) {
    static const size_t gaps[][2] = {GAPS};
    for (size_t k = 0; k < sizeof gaps / sizeof *gaps; k++) ASAN_POISON_MEMORY_REGION(image + gaps[k][0], gaps[k][1]);
}
#define heal_gaps() ASAN_UNPOISON_MEMORY_REGION(image, sizeof image)
#else
#define poison_gaps()
#define heal_gaps()
#endif

int main(void) {
    read_file("image.bin", image, sizeof image);
    poison_gaps();
    if (image[0] == 'z') RESET();
    int status = image[0] == 't' ? SELF_TEST() : RUN();
    heal_gaps();
    image[0] = (unsigned char)status;
    write_file("image.bin", image, sizeof image);
    return 0;
}
