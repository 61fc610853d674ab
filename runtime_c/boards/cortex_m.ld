/* Included by each board's script, after its MEMORY. QEMU loads every section where it runs, so none is copied. */
ENTRY(board_reset)

SECTIONS
{
    .vector_table : { KEEP(*(.vector_table)) } > VECTORS
    .text : { *(.text .text.*) } > FLASH
    .rodata : { *(.rodata .rodata.*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { *(.data .data.*) } > RAM
    .bss : { board_bss = .; *(.bss .bss.* COMMON) board_bss_end = .; } > RAM
    .stack (NOLOAD) : ALIGN(8) { end = .; . += 128K; board_stack_top = .; } > RAM /* newlib's heap starts at `end` */
}
