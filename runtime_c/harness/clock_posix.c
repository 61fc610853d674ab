/* A tick is a nanosecond. */
#define _POSIX_C_SOURCE 199309L
#include <time.h>

#include "clock.h"

void clock_start(void) {}

uint64_t clock_ticks(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}
