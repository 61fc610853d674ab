/* Every argument of the model lies in one image, which the host lays out in a file and reads back.
   binding.h says where each one is. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "binding.h"

#ifndef O_BINARY /* only Windows rewrites the ends of lines */
#define O_BINARY 0
#endif

static unsigned char image[IMAGE_SIZE] __attribute__((aligned(64)));

static void read_file(const char *name, void *into, size_t size) {
    int file = open(name, O_RDONLY | O_BINARY);
    if (file < 0 || read(file, into, size) != (ssize_t)size || close(file) != 0) abort();
}

static int create_file(const char *name) { return open(name, O_WRONLY | O_CREAT | O_TRUNC | O_BINARY, 0600); }

static void write_file(const char *name, const void *from, size_t size) {
    int file = create_file(name);
    if (file < 0 || write(file, from, size) != (ssize_t)size || close(file) != 0) abort();
}
