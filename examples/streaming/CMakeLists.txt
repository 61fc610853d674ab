cmake_minimum_required(VERSION 3.20)
project(streaming_example LANGUAGES C)
find_package(aotc CONFIG REQUIRED)

aotc_add_model(beep MODEL beep.onnx STATE next_state=state)
add_executable(two_streams main.c)
target_link_libraries(two_streams PRIVATE beep)

enable_testing()
add_test(NAME two_streams COMMAND two_streams)
