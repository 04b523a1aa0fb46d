# Turns an ONNX model into a library target, which is rebuilt when the model, its external data or
# dnnc changes. `find_package(dnnc)` loads this file, and `dnnc print cmake` prints it.
#
#   dnnc_add_model(<name> MODEL <file.onnx> [TARGET cpu|opencl] [WEIGHTS embed|file] [SHARED]
#                  [TUNING <file>] [OPTIONS <dnnc option>...])
#
# What links to <name> can include <name>.h, and gets the macro <NAME>_WEIGHTS_PATH for the option
# `weights_path`. The target's property DNNC_WEIGHTS holds the same path; the file exists unless the
# weights are embedded.

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "dnnc_add_model needs CMake 3.20")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.20...3.25)

enable_language(C)
find_program(DNNC_EXECUTABLE dnnc HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin"
             NO_CMAKE_FIND_ROOT_PATH REQUIRED)

function(dnnc_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED" "MODEL;TARGET;TUNING;WEIGHTS" "OPTIONS")
  if(NOT arg_MODEL OR arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "usage: dnnc_add_model(<name> MODEL <file.onnx> [TARGET cpu|opencl] "
                        "[WEIGHTS embed|file] [SHARED] [TUNING <file>] "
                        "[OPTIONS <dnnc option>...])")
  endif()
  if(NOT arg_TARGET)
    set(arg_TARGET cpu)
  endif()
  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/dnnc_models/${name}")
  set(stem "${folder}/${name}")
  set(sources "${stem}.h" "${stem}.c" "${stem}_runtime.c")
  # Several instruction sets have their kernels in five more files. The last --isa counts.
  list(JOIN arg_OPTIONS " " words)
  string(REGEX MATCHALL "--isa[ =][^ ]*" isas "${words}")
  list(POP_BACK isas isa)
  if("${isa}" MATCHES "[ =](x86|arm)$|,")
    foreach(number RANGE 1 5)
      list(APPEND sources "${stem}_set${number}.c")
    endforeach()
  endif()
  set(outputs ${sources})

  set(flags -t ${arg_TARGET})
  if(arg_WEIGHTS)
    list(APPEND flags --weights ${arg_WEIGHTS})
  endif()
  set(tuning)
  if(arg_TUNING)
    get_filename_component(tuning "${arg_TUNING}" ABSOLUTE)
    list(APPEND flags --tuning "${tuning}")
  endif()
  if(arg_WEIGHTS STREQUAL "file")
    list(APPEND outputs "${stem}.weights")
  endif()
  # dnnc's default is the processor that it runs on. An --isa in OPTIONS comes later, and wins.
  if(CMAKE_CROSSCOMPILING AND arg_TARGET STREQUAL "cpu")
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)")
      list(APPEND flags --isa neon)
    else()
      list(APPEND flags --isa portable)
    endif()
  endif()

  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${DNNC_EXECUTABLE}" "${model}" ${flags} ${arg_OPTIONS} --name ${name} -o "${folder}"
            --amalgamate --depfile "${stem}.d"
    DEPENDS "${model}" ${tuning} "${DNNC_EXECUTABLE}"
    DEPFILE "${stem}.d"
    COMMENT "Compiling the model ${arg_MODEL}"
    VERBATIM)

  if(arg_SHARED)
    add_library(${name} SHARED ${sources})
    set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET default)
  else()
    add_library(${name} STATIC ${sources})
  endif()
  set_target_properties(${name} PROPERTIES C_STANDARD 11 UNITY_BUILD OFF
                                           DNNC_WEIGHTS "${stem}.weights")
  # The model keeps its speed in a debug build, and its infinities in a fast-math one.
  target_compile_options(${name} PRIVATE -O2 -fno-fast-math -w)
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  string(TOUPPER ${name} macro)
  target_compile_definitions(${name} INTERFACE
                             "$<BUILD_INTERFACE:${macro}_WEIGHTS_PATH=\"${stem}.weights\">")
  target_link_libraries(${name} PRIVATE -lm)
  if(arg_TARGET STREQUAL "opencl")
    find_package(OpenCL REQUIRED)
    target_link_libraries(${name} PRIVATE OpenCL::OpenCL)
  endif()
  if("--freestanding" IN_LIST arg_OPTIONS OR "${isa}" MATCHES "[ =]cortex-m$")
    target_compile_options(${name}
      PRIVATE -ffreestanding -fno-math-errno -ffunction-sections -fdata-sections)
  else()
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    find_package(Threads REQUIRED)
    target_link_libraries(${name} PRIVATE Threads::Threads)
  endif()
endfunction()

cmake_policy(POP)
