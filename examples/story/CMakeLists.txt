cmake_minimum_required(VERSION 3.20)
project(story_example LANGUAGES C)
find_package(aotc CONFIG REQUIRED)
find_package(Python3 REQUIRED)

# One build takes the prompt, up to 8 tokens a call, and then each new token. The cache holds 64.
aotc_add_model(story MODEL story.onnx DIM new=1..8 past=0..64 total=1..64 STATE present.*=past_key_values.*)
add_executable(generate main.c)
target_link_libraries(generate PRIVATE story)

enable_testing()
add_test(NAME story COMMAND Python3::Interpreter "${PROJECT_SOURCE_DIR}/tell.py" $<TARGET_FILE:generate>
    "a fox named Eve found a drum by the well")
set_tests_properties(story PROPERTIES PASS_REGULAR_EXPRESSION
    "Eve took the drum home , and the fox never went back to the well")
