/* Cortex-M3, and Cortex-M4 on mps2-an386, which has the same memories. */
MEMORY
{
    VECTORS : ORIGIN = 0x00000000, LENGTH = 256
    FLASH : ORIGIN = 0x00000100, LENGTH = 4M - 256
    RAM : ORIGIN = 0x21000000, LENGTH = 16M
}
INCLUDE cortex_m.ld
