# These also run on Windows and on 32-bit Linux, so they need no POSIX, program, network or runtime.
plumb_tests(portable
  SOURCES fma_test.cpp huge_model.cpp huge_model_test.cpp narrow_size_test.cpp system_test.cpp
  USES plumb_load plumb_test_pieces)

if(NOT PLUMB_NETWORK)
  target_sources(portable_tests PRIVATE no_network_test.cpp)
endif()

# plumb.exe itself, under Wine.
if(WIN32 AND PLUMB_RUNTIME AND CMAKE_CROSSCOMPILING)
  foreach(group Commands Interaction Past4GiB)
    add_test(NAME program.${group} COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/windows_program.py
             ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:plumb> ${group})
    set_tests_properties(program.${group} PROPERTIES TIMEOUT 1800)
  endforeach()
endif()
