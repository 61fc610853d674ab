include("${CMAKE_CURRENT_LIST_DIR}/../qemu-board.cmake")
aotc_cortex_m_board(cortex-m0 "-mcpu=cortex-m0 -mfloat-abi=soft" microbit.ld microbit
    -global nrf51-soc.flash-size=16777216 -global nrf51-soc.sram-size=16777216)
