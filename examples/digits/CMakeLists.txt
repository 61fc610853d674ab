cmake_minimum_required(VERSION 3.20)
project(digits_example LANGUAGES C)
find_package(aotc CONFIG REQUIRED)

# The model was trained on pixels divided by 16. PIXELS folds that into the first layer.
aotc_add_model(digits MODEL digits.onnx PIXELS image=0:1/16)
add_executable(read_digit main.c)
target_link_libraries(read_digit PRIVATE digits)

enable_testing()
add_test(NAME read_digit COMMAND read_digit)
