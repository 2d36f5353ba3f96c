add_library(plumb_test_support STATIC raised.cpp scratch.cpp)
target_link_libraries(plumb_test_support PUBLIC plumb_platform GTest::gtest)

add_library(plumb_test_main STATIC main.cpp)
target_link_libraries(plumb_test_main PUBLIC plumb_test_support)

add_library(plumb_test_pieces STATIC ../scenarios/files/pieces.cpp)
target_link_libraries(plumb_test_pieces PUBLIC plumb_test_support plumb_formats)
target_compile_options(plumb_test_pieces PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)

if(NOT PLUMB_ALL_TESTS)
  return()
endif()

add_library(plumb_test_program STATIC program.cpp)
target_link_libraries(plumb_test_program PUBLIC plumb_test_support)
target_compile_definitions(plumb_test_program PRIVATE PLUMB_PROGRAM="$<TARGET_FILE:plumb>")
target_compile_options(plumb_test_program PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
add_dependencies(plumb_test_program plumb)
