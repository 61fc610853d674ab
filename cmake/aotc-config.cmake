# find_package(aotc CONFIG), with aotc_DIR set to what `aotc --cmake-dir` prints. docs/integration.md has the manual.
include_guard(GLOBAL)
cmake_policy(VERSION 3.20...3.31)

# The hints are the scripts of the Python environment that holds this file, and those of a checkout's .venv.
find_program(AOTC_EXECUTABLE aotc REQUIRED NO_CMAKE_FIND_ROOT_PATH
    HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../../Scripts"
          "${CMAKE_CURRENT_LIST_DIR}/../.venv/bin")

# What a library links, such as Zephyr's interface with its -Os, comes after the library's own options, and a source's
# options come after both.
function(_aotc_keep_own_optimization target source)
    get_target_property(levels ${target} COMPILE_OPTIONS)
    list(FILTER levels INCLUDE REGEX "^(\\$<\\$<CONFIG:>:)?-O")
    list(POP_BACK levels level)
    get_source_file_property(given "${source}" COMPILE_OPTIONS)
    if(NOT given)
        set_source_files_properties("${source}" PROPERTIES COMPILE_OPTIONS "${level}")
    endif()
endfunction()

# Makes <target>, a static library of the model's C. Each keyword is an option of aotc, in capitals.
function(aotc_add_model target)
    include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/keywords.cmake")
    cmake_parse_arguments(PARSE_ARGV 1 arg "${switches}" "MODEL;${once}" "${repeated}")
    if(DEFINED arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "aotc_add_model(${target}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
    elseif(DEFINED arg_KEYWORDS_MISSING_VALUES OR NOT DEFINED arg_MODEL)
        message(FATAL_ERROR "aotc_add_model(${target}) needs MODEL <file>, and a value for each keyword that takes one")
    endif()
    if(NOT DEFINED arg_NAME)
        string(MAKE_C_IDENTIFIER "${target}" arg_NAME)
    endif()
    if(NOT DEFINED arg_TARGET AND DEFINED AOTC_TARGET)
        set(arg_TARGET "${AOTC_TARGET}")
    endif()

    if(DEFINED arg_FIT AND NOT DEFINED arg_CC)
        set(arg_CC "\"${CMAKE_C_COMPILER}\"")
    endif()
    if(DEFINED arg_FIT AND NOT DEFINED arg_CFLAGS)
        string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
        set(arg_CFLAGS "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}}")
    endif()

    # aotc runs in the build folder, and what it reads is named from the source folder.
    set(model_as_given "${arg_MODEL}")
    set(files_read)
    foreach(keyword IN LISTS paths)
        set(files)
        foreach(file IN LISTS arg_${keyword})
            cmake_path(ABSOLUTE_PATH file NORMALIZE)
            list(APPEND files "${file}")
        endforeach()
        set(arg_${keyword} "${files}")
        list(APPEND files_read ${files})
    endforeach()

    set(options)
    foreach(keyword IN LISTS switches once repeated)
        string(TOLOWER "--${keyword}" option)
        string(REPLACE "_" "-" option "${option}")
        if(NOT keyword IN_LIST switches)
            foreach(value IN LISTS arg_${keyword})
                string(REPLACE ";" "$<SEMICOLON>" value "${value}")
                list(APPEND options "${option}=${value}")
            endforeach()
        elseif(arg_${keyword})
            list(APPEND options "${option}")
        endif()
    endforeach()

    set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.aotc")
    set(stem "${folder}/${arg_NAME}")
    set(byproducts ${arg_REPORT})
    if(arg_WEIGHTS_BLOB)
        list(APPEND byproducts "${stem}.bin")
    endif()
    add_custom_command(
        OUTPUT "${stem}.c" "${stem}.h"
        BYPRODUCTS ${byproducts}
        COMMAND "${AOTC_EXECUTABLE}" "${arg_MODEL}" -o "${stem}.c" --depfile "${stem}.d" ${options}
        DEPENDS ${files_read} "${AOTC_EXECUTABLE}"
        DEPFILE "${stem}.d"
        COMMENT "Compiling ${model_as_given} to C"
        VERBATIM)

    add_library(${target} STATIC "${stem}.c" "${stem}.h")
    target_include_directories(${target} PUBLIC "${folder}")
    set_target_properties(${target} PROPERTIES AOTC_FOLDER "${folder}")
    string(TOUPPER "${arg_NAME}" prefix)
    target_compile_definitions(${target} PRIVATE "${prefix}_WEIGHTS_FILE=\"${stem}.bin\"")
    if(NOT MSVC)
        target_link_libraries(${target} PUBLIC m)
        target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
        cmake_language(EVAL CODE "cmake_language(DEFER CALL _aotc_keep_own_optimization ${target} [[${stem}.c]])")
    endif()
    # Firmware has its own CPU and ABI flags, and the C stops with an #error if they do not suit it.
    if(DEFINED arg_TARGET AND NOT arg_TARGET MATCHES "^(cortex-m|rv32|mcu)")
        execute_process(COMMAND "${AOTC_EXECUTABLE}" --target-flags "${arg_TARGET}"
            OUTPUT_VARIABLE flags COMMAND_ERROR_IS_FATAL ANY)
        separate_arguments(flags UNIX_COMMAND "${flags}")
        target_compile_options(${target} PRIVATE ${flags})
    endif()
    if(arg_THREADS GREATER 1)
        find_package(OpenMP REQUIRED COMPONENTS C)
        target_link_libraries(${target} PUBLIC OpenMP::OpenMP_C)
    endif()
endfunction()
