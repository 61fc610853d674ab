/* Firmware that serves a model to `aotc verify --port` and `aotc bench --port`.
   It runs on Arm's MPS2 boards, which QEMU emulates. For your own, change the three UART functions. */
#include "model.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* ---- The UART ---- */

#define UART_DATA    REGISTER(0x40004000u)
#define UART_STATE   REGISTER(0x40004004u)
#define UART_CONTROL REGISTER(0x40004008u)
#define UART_DIVIDER REGISTER(0x40004010u)
enum { SEND_FULL = 1, RECEIVE_FULL = 2 };

static void start_uart(void) {
    UART_DIVIDER = 25000000 / 115200;
    UART_CONTROL = 3; /* send and receive */
}

/* Bytes that come while the model runs may be lost. If your UART stops at an overrun, clear that flag here. */
static int uart_read(void) { return UART_STATE & RECEIVE_FULL ? (int)(UART_DATA & 0xFF) : -1; }

static void uart_write(const uint8_t *bytes, size_t size) {
    for (size_t k = 0; k < size; k++) {
        while (UART_STATE & SEND_FULL) continue;
        UART_DATA = bytes[k];
    }
}

/* ---- The cycle counter ----
   Every Cortex-M has the 24-bit SysTick. If your RTOS owns it, return DWT->CYCCNT, which an M3 and up have. */

#define SYSTICK_CONTROL REGISTER(0xE000E010u)
#define SYSTICK_RELOAD  REGISTER(0xE000E014u)
#define SYSTICK_LEFT    REGISTER(0xE000E018u)
#define PERIOD 0x1000000u

static volatile uint32_t periods;

void SysTick_Handler(void) { periods++; }

static void start_counter(void) {
    SYSTICK_RELOAD = PERIOD - 1;
    SYSTICK_LEFT = 0;
    SYSTICK_CONTROL = 7; /* on, interrupting, from the CPU's clock */
}

static uint32_t cycle_count(void) {
    uint32_t before, left;
    do {
        before = periods;
        left = SYSTICK_LEFT;
    } while (left == 0 || before != periods);
    return (before + 1) * PERIOD - left;
}

int main(void) {
    static const uint8_t greeting[] = "Serving the model\r\n"; /* other text on the line does no harm */
    start_uart();
    start_counter();
    uart_write(greeting, sizeof greeting - 1);
    for (;;) model_serve(uart_read, uart_write, cycle_count);
}
