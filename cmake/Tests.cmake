# Unit tests are in tests/ within the folder that they test, and end-to-end ones in conformance/scenarios.

include(GoogleTest)

# The programs of the tests that run under ASan, whose labels are `quick` and `thorough`.
add_custom_target(sanitized_tests)

# plumb_tests(NAME SOURCES ... USES libraries [LABEL label] [SLOW Suite.Test...] [LONG Suite.Test...] [THROUGH command...]).
# The label is `quick` unless given, and `slow` for the tests that try only a large size. LONG tests
# get `long`, which only the test preset of that name runs.
# With THROUGH, the whole program is one test, which that command starts.
function(plumb_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;USES;SLOW;LONG;THROUGH")
  if(NOT arg_LABEL)
    set(arg_LABEL quick)
  endif()
  add_executable(${name}_tests ${arg_SOURCES})
  target_link_libraries(${name}_tests PRIVATE plumb_test_main ${arg_USES})
  target_compile_definitions(${name}_tests PRIVATE PLUMB_FIXTURES="${PROJECT_SOURCE_DIR}/fixtures"
    PLUMB_SOURCES="${PROJECT_SOURCE_DIR}")
  # Test bodies are glue, and optimizing GoogleTest's macros doubles their compile time.
  target_compile_options(${name}_tests PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
  if(arg_LABEL MATCHES "quick|thorough")
    add_dependencies(sanitized_tests ${name}_tests)
  endif()
  if(arg_THROUGH)
    add_test(NAME ${name} COMMAND ${arg_THROUGH} $<TARGET_FILE:${name}_tests>)
    set_tests_properties(${name} PROPERTIES LABELS ${arg_LABEL} SKIP_RETURN_CODE 77 TIMEOUT 900)
    return()
  endif()
  set(discovery TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
  list(JOIN arg_SLOW : slow)
  list(JOIN arg_LONG : long)
  gtest_discover_tests(${name}_tests ${discovery} TEST_FILTER "*-${slow}:${long}"
    PROPERTIES LABELS ${arg_LABEL} TIMEOUT 900)
  if(arg_SLOW)
    gtest_discover_tests(${name}_tests ${discovery} TEST_FILTER ${slow} PROPERTIES LABELS slow TIMEOUT 900)
  endif()
  if(arg_LONG)
    gtest_discover_tests(${name}_tests ${discovery} TEST_FILTER ${long} PROPERTIES LABELS long TIMEOUT 900)
  endif()
endfunction()

add_subdirectory(conformance/test_support)
add_subdirectory(conformance/scenarios)
foreach(folder quant formats tokenizer)
  add_subdirectory(engine/${folder}/tests)
endforeach()
if(NOT PLUMB_ALL_TESTS)
  return()
endif()

add_test(NAME layers COMMAND python3 ${PROJECT_SOURCE_DIR}/ci/check_layers.py)
foreach(folder base platform chat media model hub diagnose compute transport runtime runtime/encoders
               cluster generate generate/images server)
  add_subdirectory(engine/${folder}/tests)
endforeach()
if(TARGET plumb_xgrammar)
  add_subdirectory(engine/generate/constraints/tests)
endif()
foreach(folder api cli conformance/conversion conformance/engines fuzz perf perf/micro)
  add_subdirectory(${folder}/tests)
endforeach()
