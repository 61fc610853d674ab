/* Makes one call: of the function that the image's first byte names. The status comes back in its place. */
#include <string.h>

#include "image.h"
#include "tap.h"

#if SANITIZE
#include <sanitizer/asan_interface.h>

static void poison_gaps(void) {
    const size_t gaps[][2] = {GAPS};
    for (size_t k = 0; k < sizeof gaps / sizeof *gaps; k++) ASAN_POISON_MEMORY_REGION(image + gaps[k][0], gaps[k][1]);
}
#define heal_gaps() ASAN_UNPOISON_MEMORY_REGION(image, sizeof image)
#else
#define poison_gaps()
#define heal_gaps()
#endif

/* What the tap is shown goes to tap.bin, each piece after its step and size. A write is slow under an emulator. */
static char pending[4096];
static size_t pending_size;
static int tap_file;

static void flush(void) {
    if (write(tap_file, pending, pending_size) != (ssize_t)pending_size) abort();
    pending_size = 0;
}

static void append(const char *bytes, size_t size) {
    while (size) {
        if (pending_size == sizeof pending) flush();
        const size_t room = sizeof pending - pending_size, length = size < room ? size : room;
        memcpy(pending + pending_size, bytes, length);
        pending_size += length;
        bytes += length;
        size -= length;
    }
}

void aotc_tap(int step, const void *bytes, size_t size) {
    const uint64_t heading[] = {(uint64_t)step, size};
    append((const char *)heading, sizeof heading);
    append((const char *)bytes, size);
}

int main(void) {
    tap_file = create_file("tap.bin");
    read_file("image.bin", image, sizeof image);
    poison_gaps();
    if (image[0] == 'z') RESET();
    int status = image[0] == 't' ? SELF_TEST() : RUN();
    heal_gaps();
    if (pending_size) flush();
    image[0] = (unsigned char)status;
    write_file("image.bin", image, sizeof image);
    return 0;
}
