include(GoogleTest)

add_library(plumb_test_support STATIC support/scratch.cpp)
target_link_libraries(plumb_test_support PUBLIC plumb_platform GTest::gtest)

add_library(plumb_test_pieces STATIC files/pieces.cpp)
target_link_libraries(plumb_test_pieces PUBLIC plumb_test_support plumb_formats)
target_compile_options(plumb_test_pieces PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)

# plumb_tests(NAME SOURCES ... USES libraries [LABEL label]); the label is `quick` unless given.
function(plumb_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;USES")
  if(NOT arg_LABEL)
    set(arg_LABEL quick)
  endif()
  add_executable(${name}_tests ${arg_SOURCES})
  target_link_libraries(${name}_tests PRIVATE plumb_test_support ${arg_USES} GTest::gtest_main)
  target_compile_definitions(${name}_tests PRIVATE PLUMB_FIXTURES="${PROJECT_SOURCE_DIR}/fixtures")
  # Test bodies are glue, and optimizing GoogleTest's macros doubles their compile time.
  target_compile_options(${name}_tests PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
  gtest_discover_tests(${name}_tests
    TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES LABELS ${arg_LABEL} TIMEOUT 900)
endfunction()

add_subdirectory(portable)
add_subdirectory(formats)
add_subdirectory(text)
if(NOT PLUMB_ALL_TESTS)
  return()
endif()

add_subdirectory(base)
add_subdirectory(hub)
add_subdirectory(model)
add_subdirectory(runtime)
add_subdirectory(cli)
add_subdirectory(chat)
add_subdirectory(files)
add_subdirectory(diagnose)
add_subdirectory(fuzz)
add_subdirectory(properties)
add_subdirectory(faults)
add_subdirectory(gpu_faults)
add_subdirectory(cluster)
add_subdirectory(nodes)
add_subdirectory(gpu)
add_subdirectory(micro)
add_subdirectory(perf)
