cmake_minimum_required(VERSION 3.20)
project(firmware C)
find_package(aotc CONFIG REQUIRED)

set(AOTC_TARGET generic)
aotc_add_model(digits MODEL ${DIGITS} SHAPE image=1,1,8,8 PIXELS image=0:1/16 CHANNELS_LAST image SELF_TEST THREADS 1
    OPTIMIZE ram MAX_RAM 48K MAX_FLASH 1M REPORT digits.json QUIET)
aotc_add_model(small MODEL ${DIGITS_INT8} TARGET generic QUANTIZED_IO IO_IN_SCRATCH DEBUG_MEMORY poison
    WEIGHTS_SECTION .rodata.small SCRATCH_SECTION .bss.small)
aotc_add_model(dense MODEL ${MODELS}/dense.onnx MEMORY tcm=4K sram=64K STREAM_WEIGHTS 2K MAX_TRANSFER 512 WEIGHTS_BLOB)
aotc_add_model(total MODEL ${MODELS}/total.onnx STATE next=sum TIME_PASSES DUMP_AFTER import DISABLE_PASS fuse_maps)
aotc_add_model(scaled MODEL ${MODELS}/scaled.onnx NAME twice DIM n=4 CONST factor=[2] OUTPUTS product)
aotc_add_model(halving MODEL ${MODELS}/halving.onnx CUSTOM_OP acme.Halve=halve:float32[1,4])
aotc_add_model(counting MODEL ${MODELS}/counting.onnx MAX_ITERATIONS 8)
aotc_add_model(lookup MODEL ${MODELS}/lookup.onnx)

target_compile_options(dense PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/hooks.h)
target_compile_definitions(total PUBLIC TOTAL_NO_STATIC_SCRATCH)
get_target_property(folder dense AOTC_FOLDER)
file(WRITE ${CMAKE_BINARY_DIR}/blob_path.txt ${folder}/dense.bin)

add_executable(firmware main.c)
target_compile_options(firmware PRIVATE -Wall -Wextra -Werror)
target_link_libraries(firmware PRIVATE digits small dense total scaled halving counting lookup)
