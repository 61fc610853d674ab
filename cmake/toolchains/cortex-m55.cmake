include("${CMAKE_CURRENT_LIST_DIR}/../qemu-board.cmake")
aotc_cortex_m_board(cortex-m55 "-mcpu=cortex-m55 -mfloat-abi=hard" mps3-an547.ld mps3-an547)
