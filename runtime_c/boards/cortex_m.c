/* Start-up for QEMU's Cortex-M boards: runs main() with stdio and the exit status passed to the host. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern char board_bss[], board_bss_end[], board_stack_top[];
void initialise_monitor_handles(void);
int main(void);
void board_reset(void);

void _fini(void) {}

static void fault(void) {
    fputs("the CPU faulted\n", stderr);
    _Exit(70);
}

void SysTick_Handler(void) __attribute__((weak, alias("fault")));

void board_reset(void) {
#if defined(__ARM_FEATURE_DSP) || defined(__ARM_FP) /* the model may use an FPU that this file was built without */
    *(volatile uint32_t *)0xE000ED88u = 0x00F00000u; /* CPACR: full access to coprocessors 10 and 11 */
    __asm__ volatile("dsb; isb" ::: "memory");
#endif
    memset(board_bss, 0, (size_t)(board_bss_end - board_bss));
    initialise_monitor_handles();
    exit(main());
}

__attribute__((section(".vector_table"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*faults[6])(void), (*unused[7])(void), (*sys_tick)(void);
} vector_table = {board_stack_top, board_reset, {fault, fault, fault, fault, fault, fault}, {0}, SysTick_Handler};
