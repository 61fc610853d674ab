# Gives aotc_add_model() to a project that adds this folder. On its own, it builds the examples for ctest.
cmake_minimum_required(VERSION 3.20)
project(aotc LANGUAGES C)

include(cmake/aotc-config.cmake)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    enable_testing()
    set(aotc_DIR "${PROJECT_SOURCE_DIR}/cmake")
    add_subdirectory(examples/digits)
    add_subdirectory(examples/streaming)
    add_subdirectory(examples/tflite)
    add_subdirectory(examples/wake)
    add_subdirectory(examples/story)
    add_subdirectory(examples/firmware)
endif()
