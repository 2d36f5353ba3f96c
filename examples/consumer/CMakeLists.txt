# A project that uses Plumbline: an installed one, or with -DPLUMBLINE_URL=... its git repository.
cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)

set(PLUMBLINE_URL "" CACHE STRING "Plumbline's git repository")
set(PLUMBLINE_TAG main CACHE STRING "The commit, tag or branch to fetch")
if(PLUMBLINE_URL)
  include(FetchContent)
  FetchContent_Declare(Plumbline GIT_REPOSITORY ${PLUMBLINE_URL} GIT_TAG ${PLUMBLINE_TAG})
  FetchContent_MakeAvailable(Plumbline)
else()
  find_package(Plumbline 0.1 REQUIRED)
endif()

add_executable(complete complete.cpp)
target_link_libraries(complete PRIVATE Plumbline::plumbline)

enable_testing()
add_test(NAME make-model COMMAND Plumbline::plumb synth --shape tiny --type q8_0 --out tiny.gguf)
add_test(NAME complete COMMAND complete tiny.gguf "Once upon a time")
add_test(NAME conform COMMAND Plumbline::plumb conform --filter llama3-q4_0/)
set_tests_properties(make-model PROPERTIES FIXTURES_SETUP model)
set_tests_properties(complete PROPERTIES FIXTURES_REQUIRED model)
