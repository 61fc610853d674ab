# WebAssembly with WASI's C library. ctest runs programs under Node.js.
set(AOTC_TARGET wasm32)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(CMAKE_C_COMPILER clang)
set(CMAKE_C_COMPILER_TARGET wasm32-wasi)
# Nothing guards the stack. First in memory, it traps when it overflows, and does not run into the weights.
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,--stack-first)
set(CMAKE_CROSSCOMPILING_EMULATOR node --no-warnings "${CMAKE_CURRENT_LIST_DIR}/../../runtime_c/harness/wasi.mjs")
