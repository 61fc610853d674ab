/* Cortex-M0. QEMU is told to give the chip far more flash and RAM than a real one has. */
MEMORY
{
    VECTORS : ORIGIN = 0x00000000, LENGTH = 256
    FLASH : ORIGIN = 0x00000100, LENGTH = 16M - 256
    RAM : ORIGIN = 0x20000000, LENGTH = 16M
}
INCLUDE cortex_m.ld
