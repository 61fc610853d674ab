/* Measures the stack, then calls the model until BUDGET ticks have passed, at least once.
   A model built with the step hook also has each step timed. */
#include <string.h>

#include "clock.h"
#include "image.h"

#define MOST_ROUNDS (BUDGET ? 1000 : 1)
#define PAINT 0x5AFEC0DEu

static struct {
    uint64_t status, stack, rounds, calls_per_round;
    uint64_t idle_round, idle_step; /* what measuring nothing reads */
    uint64_t round[MOST_ROUNDS];
    struct step {
        uint64_t ticks, visits;
    } fastest[STEPS + 1]; /* each step's best round */
} result;

static struct step steps[STEPS + 1];
static uint64_t step_start;

__attribute__((noinline)) void measure_step(int step) {
    steps[step].ticks += clock_ticks() - step_start;
    steps[step].visits++;
    step_start = clock_ticks();
}

static void load(void) {
    read_file("image.bin", image, sizeof image);
    RESET();
}

static volatile uint32_t *painted;
static uintptr_t stack_top;

__attribute__((noinline)) static void paint_stack(void) {
    volatile uint32_t area[PAINTED_BYTES / 4];
    for (size_t k = 0; k < PAINTED_BYTES / 4; k++) area[k] = PAINT;
    __asm__ volatile("" : "=r"(painted) : "0"(area));
#ifdef __wasm__ /* the frame in linear memory holds nothing else */
    stack_top = (uintptr_t)area + sizeof area;
#else
    stack_top = (uintptr_t)__builtin_dwarf_cfa();
#endif
}

__attribute__((noinline)) static void measure_stack(void) {
    load();
    if (BUDGET) { /* the dynamic linker's stack is not the model's */
        (void)RUN();
        load();
    }
    paint_stack();
    result.status = (uint64_t)RUN();
    while ((uintptr_t)painted < stack_top && *painted == PAINT) painted++;
    result.stack = stack_top - (uintptr_t)painted;
}

static uint64_t time_calls(uint64_t calls) {
    if (INPUTS_ARE_LOST) load();
    uint64_t start = step_start = clock_ticks();
    for (uint64_t k = 0; k < calls; k++) (void)RUN();
    return clock_ticks() - start;
}

int main(void) {
    if (!HOOKED) measure_stack(); /* before the clock starts, as its interrupt takes stack too */
    load();
    clock_start();

    uint64_t calls = 1;
    while (BUDGET && !INPUTS_ARE_LOST && time_calls(calls) < BUDGET / MOST_ROUNDS) calls *= 2;
    for (uint64_t spent = 0; spent <= BUDGET && result.rounds < MOST_ROUNDS; result.rounds++) {
        memset(steps, 0, sizeof steps);
        spent += result.round[result.rounds] = time_calls(calls);
        for (int k = 0; k <= STEPS; k++)
            if (result.rounds == 0 || steps[k].ticks < result.fastest[k].ticks) result.fastest[k] = steps[k];
    }
    result.calls_per_round = calls;

    result.idle_round = time_calls(0);
    result.idle_step = UINT64_MAX;
    for (int k = 0; k < 16; k++) {
        steps[STEPS].ticks = 0;
        measure_step(STEPS);
        if (k > 0 && steps[STEPS].ticks < result.idle_step) result.idle_step = steps[STEPS].ticks;
    }
    write_file("result.bin", &result, sizeof result);
    return 0;
}
