/* qemu-user has no counter. Whoever reads its trace counts instructions, and answers when asked. */
#include <stdlib.h>
#include <unistd.h>

#include "clock.h"

void clock_start(void) {}

uint64_t clock_ticks(void) {
    uint64_t count;
    if (write(STDOUT_FILENO, "?\n", 2) != 2 || read(STDIN_FILENO, &count, sizeof count) != sizeof count) abort();
    return count;
}
