include("${CMAKE_CURRENT_LIST_DIR}/../qemu-board.cmake")
aotc_cortex_m_board(cortex-m7 "-mcpu=cortex-m7 -mfloat-abi=hard" mps2-an500.ld mps2-an500)
