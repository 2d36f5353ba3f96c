add_subdirectory(portable)
if(NOT PLUMB_ALL_TESTS)
  return()
endif()

add_subdirectory(files)
add_subdirectory(properties)
add_subdirectory(faults)
add_subdirectory(gpu_faults)
add_subdirectory(nodes)
add_subdirectory(gpu)
add_subdirectory(serving)
add_subdirectory(engine_faults)

# The embedded suite, a test for each model.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/fixtures/suite.json)
file(READ ${PROJECT_SOURCE_DIR}/fixtures/suite.json suite)
string(JSON count LENGTH ${suite} models)
math(EXPR last "${count} - 1")
foreach(index RANGE ${last})
  string(JSON model MEMBER ${suite} models ${index})
  add_test(NAME conform.${model} COMMAND plumb conform --filter ${model}/)
  set_tests_properties(conform.${model} PROPERTIES LABELS quick TIMEOUT 900)
endforeach()

# The same program on processors with less: the first x86-64, and AVX without AVX2.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64" AND NOT PLUMB_SANITIZE)
  foreach(cpu qemu64 SandyBridge Haswell)
    add_test(NAME emulated.${cpu} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../test_support/emulate ${cpu}
      $<TARGET_FILE:plumb> conform --filter llama3-q4_0/fast/same-bits/other-machines)
    set_tests_properties(emulated.${cpu} PROPERTIES LABELS emulated SKIP_RETURN_CODE 77 TIMEOUT 900)
  endforeach()
endif()
