cmake_minimum_required(VERSION 3.20)
project(board_example LANGUAGES C)
find_package(aotc CONFIG REQUIRED)

aotc_add_model(model MODEL ../int8/digits_int8.onnx QUANTIZED_IO REMOTE)

add_executable(board main.c)
target_link_libraries(board PRIVATE model)
