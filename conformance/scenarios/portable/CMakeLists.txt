# These also run on Windows and on 32-bit Linux, so they need no POSIX, program, network or runtime.
plumb_tests(portable
  SOURCES fma_test.cpp huge_model.cpp huge_model_test.cpp narrow_size_test.cpp system_test.cpp
  USES plumb_load plumb_test_pieces)

if(NOT PLUMB_NETWORK)
  target_sources(portable_tests PRIVATE no_network_test.cpp)
endif()

# A program under qemu cannot start another.
if(WIN32 OR NOT CMAKE_CROSSCOMPILING)
  add_executable(child_program child_program.cpp)
  target_link_libraries(child_program PRIVATE plumb_platform)
  add_dependencies(portable_tests child_program)
  target_sources(portable_tests PRIVATE children_test.cpp $<$<BOOL:${WIN32}>:processor_groups_test.cpp>)
  target_compile_definitions(portable_tests PRIVATE PLUMB_CHILD_PROGRAM="$<TARGET_FILE:child_program>")
endif()

if(WIN32 AND PLUMB_RUNTIME AND CMAKE_CROSSCOMPILING)
  add_subdirectory(../windows ${CMAKE_CURRENT_BINARY_DIR}/windows)
endif()
