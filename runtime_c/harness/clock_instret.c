/* RV32's count of retired instructions. */
#include "clock.h"

/* csrr, spelled so that it assembles without the Zicsr extension. The numbers are 12-bit and signed. */
#define READ_CSR(number, into) __asm__ volatile(".insn i 0x73, 2, %0, x0, %1" : "=r"(into) : "i"((number) - 4096))
#define MINSTRET 0xB02
#define MINSTRETH 0xB82

void clock_start(void) {}

uint64_t clock_ticks(void) {
    uint32_t high, low, again;
    do {
        READ_CSR(MINSTRETH, high);
        READ_CSR(MINSTRET, low);
        READ_CSR(MINSTRETH, again);
    } while (high != again);
    return (uint64_t)high << 32 | low;
}
