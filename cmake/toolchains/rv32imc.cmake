include("${CMAKE_CURRENT_LIST_DIR}/../qemu-board.cmake")
aotc_qemu_board(rv32imc riscv64-unknown-elf-gcc "-march=rv32imc -mabi=ilp32 --specs=picolibc.specs"
    "--oslib=semihost --crt0=semihost" virt-rv32.ld qemu-system-riscv32 -M virt -bios none)
