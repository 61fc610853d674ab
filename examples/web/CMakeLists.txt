# Build this with toolchains/wasm32.cmake. The build folder is then the whole site.
cmake_minimum_required(VERSION 3.20)
project(web_example LANGUAGES C)
find_package(aotc CONFIG REQUIRED)

aotc_add_model(digits MODEL ../digits/digits.onnx PIXELS image=0:1/16)

# A reactor has no main(). This one imports nothing, so the page needs no runtime.
add_executable(digits.wasm exports.c)
target_link_libraries(digits.wasm PRIVATE digits)
target_link_options(digits.wasm PRIVATE -mexec-model=reactor -s)
configure_file(index.html index.html COPYONLY)
