cmake_minimum_required(VERSION 3.20)
project(tflite_example LANGUAGES C)
find_package(aotc CONFIG REQUIRED)

aotc_add_model(lite MODEL digits.tflite IO_IN_SCRATCH)
add_executable(read_lite_digit main.c)
target_link_libraries(read_lite_digit PRIVATE lite m)

enable_testing()
add_test(NAME read_lite_digit COMMAND read_lite_digit)
