/* What measure.c needs from the machine. Each clock_*.c is one way to give it. */
#include <stdint.h>

void clock_start(void);
uint64_t clock_ticks(void);
