/* Cortex-M's 24-bit timer. Under QEMU's -icount it advances by a fixed amount for each instruction. */
#include "clock.h"

#define SYST_CSR (*(volatile uint32_t *)0xE000E010u)
#define SYST_RVR (*(volatile uint32_t *)0xE000E014u)
#define SYST_CVR (*(volatile uint32_t *)0xE000E018u)
#define PERIOD 0x1000000u

static volatile uint32_t periods;

void SysTick_Handler(void) { periods++; }

void clock_start(void) {
    SYST_RVR = PERIOD - 1;
    SYST_CVR = 0;
    SYST_CSR = 7; /* on, interrupting, from the CPU's clock */
}

uint64_t clock_ticks(void) {
    for (;;) {
        uint32_t before = periods, left = SYST_CVR;
        /* At 0 the interrupt may or may not have been counted. */
        if (left != 0 && before == periods) return (uint64_t)before * PERIOD + (PERIOD - left);
    }
}
