# What the toolchain files of the emulated boards share. A program's main() may use stdio, and ctest runs it in QEMU.
macro(aotc_qemu_board target compiler flags link_flags script)
    cmake_path(SET _aotc_boards NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../runtime_c/boards")
    set(AOTC_TARGET ${target})
    set(CMAKE_SYSTEM_NAME Generic)
    set(CMAKE_SYSTEM_PROCESSOR ${target})
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(CMAKE_C_COMPILER ${compiler})
    set(CMAKE_C_FLAGS_INIT "${flags} -ffunction-sections -fdata-sections")
    set(CMAKE_EXE_LINKER_FLAGS_INIT "${link_flags} \"-L${_aotc_boards}\" -T${script} -Wl,--gc-sections")
    set(CMAKE_CROSSCOMPILING_EMULATOR ${ARGN} -display none -serial none -monitor none -nic none -semihosting -kernel)
endmacro()

macro(aotc_cortex_m_board target flags script)
    set(_aotc_start_up "\\\"${CMAKE_CURRENT_LIST_DIR}/../../runtime_c/boards/cortex_m.c\\\"")
    aotc_qemu_board(${target} arm-none-eabi-gcc "${flags} -mthumb" "${_aotc_start_up} -nostartfiles --specs=rdimon.specs"
        ${script} qemu-system-arm -M ${ARGN})
endmacro()
