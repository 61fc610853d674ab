cmake_minimum_required(VERSION 3.20)
project(firmware_example LANGUAGES C)
find_package(aotc CONFIG REQUIRED)

# The toolchain file sets AOTC_TARGET, which is each model's default TARGET.
aotc_add_model(eye MODEL ../int8/digits_int8.onnx QUANTIZED_IO IO_IN_SCRATCH OPTIMIZE ram SELF_TEST)
aotc_add_model(ear MODEL ../streaming/beep.onnx STATE next_state=state)
target_compile_definitions(eye PUBLIC EYE_NO_STATIC_SCRATCH)
target_compile_definitions(ear PUBLIC EAR_NO_STATIC_SCRATCH)

add_executable(firmware main.c)
target_link_libraries(firmware PRIVATE eye ear)

enable_testing()
add_test(NAME firmware COMMAND firmware)
