/* Cortex-M55. Code and data are in its DDR. */
MEMORY
{
    VECTORS : ORIGIN = 0x00000000, LENGTH = 256
    FLASH : ORIGIN = 0x60000000, LENGTH = 64M
    RAM : ORIGIN = 0x64000000, LENGTH = 64M
}
INCLUDE cortex_m.ld
