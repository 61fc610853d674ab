include("${CMAKE_CURRENT_LIST_DIR}/../qemu-board.cmake")
aotc_cortex_m_board(cortex-m4 "-mcpu=cortex-m4 -mfloat-abi=hard" mps2-an385.ld mps2-an386)
