include("${CMAKE_CURRENT_LIST_DIR}/../qemu-board.cmake")
aotc_cortex_m_board(cortex-m3 "-mcpu=cortex-m3 -mfloat-abi=soft" mps2-an385.ld mps2-an385)
