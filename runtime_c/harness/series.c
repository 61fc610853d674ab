/* Makes CALLS calls from a reset, and times each. series.bin has their inputs, one after another.
   The image is left with the state that they end in. The marks are for cycles_plugin.c, as in cycles.c. */
#include "clock.h"
#include "image.h"

static const struct {
    size_t start, size;
} inputs[] = {INPUTS{0, 0}};

static struct {
    uint64_t status, idle;
    uint64_t fastest[CALLS];
} result;

volatile char measure_marks[CALLS + 1];

int main(void) {
    read_file("image.bin", image, sizeof image);
    clock_start();
    for (int round = 0; round < ROUNDS && !result.status; round++) {
        int file = open("series.bin", O_RDONLY | O_BINARY);
        RESET();
        for (int call = 0; call < CALLS && !result.status; call++) {
            for (size_t k = 0; k + 1 < sizeof inputs / sizeof *inputs; k++)
                if (read(file, image + inputs[k].start, inputs[k].size) != (ssize_t)inputs[k].size) abort();
            uint64_t start = clock_ticks();
            measure_marks[CALLS] = 1;
            int status = RUN();
            measure_marks[call] = 1;
            uint64_t ticks = clock_ticks() - start;
            if (round == 0 || ticks < result.fastest[call]) result.fastest[call] = ticks;
            result.status = (uint64_t)status;
        }
        close(file);
    }
    uint64_t start = clock_ticks();
    result.idle = clock_ticks() - start;
    write_file("after.bin", image, sizeof image);
    write_file("result.bin", &result, sizeof result);
    return 0;
}
