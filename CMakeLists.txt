cmake_minimum_required(VERSION 3.22)
project(Plumbline VERSION 0.1.0 LANGUAGES CXX)

option(PLUMB_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PLUMB_WERROR "Treat warnings in the source (not the tests) as errors" OFF)
option(PLUMB_FUZZ "Build the libFuzzer program; needs clang and PLUMB_SANITIZE" OFF)
set(PLUMB_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(engine)
add_subdirectory(conformance)
add_subdirectory(perf)
add_subdirectory(cli)

if(PLUMB_TESTS)
  enable_testing()
  add_subdirectory(fuzz)
  add_subdirectory(conformance/tests)
endif()
