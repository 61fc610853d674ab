include("${CMAKE_CURRENT_LIST_DIR}/../qemu-board.cmake")
aotc_cortex_m_board(cortex-m33 "-mcpu=cortex-m33 -mfloat-abi=hard" mps2-an505.ld mps2-an505)
