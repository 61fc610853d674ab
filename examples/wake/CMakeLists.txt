cmake_minimum_required(VERSION 3.20)
project(wake_example LANGUAGES C)
find_package(aotc CONFIG REQUIRED)

# The model takes 4,096 samples. Each call brings 256 new ones: a block of 32 ms.
aotc_add_model(wake MODEL wake.onnx STREAM audio:1=256)
add_executable(listen main.c)
target_link_libraries(listen PRIVATE wake m)

enable_testing()
add_test(NAME listen COMMAND listen)
