/* RV32 on QEMU's virt board. Start-up is picolibc's. */
__flash = 0x80000000;
__flash_size = 64M;
__ram = 0x84000000;
__ram_size = 64M;
__stack_size = 128K;
INCLUDE picolibc.ld
