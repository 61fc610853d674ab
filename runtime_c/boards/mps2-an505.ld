/* Cortex-M33, in the secure state. */
MEMORY
{
    VECTORS : ORIGIN = 0x10000000, LENGTH = 256
    FLASH : ORIGIN = 0x10000100, LENGTH = 4M - 256
    RAM : ORIGIN = 0x80000000, LENGTH = 16M
}
INCLUDE cortex_m.ld
