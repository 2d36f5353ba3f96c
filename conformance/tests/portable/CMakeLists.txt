# These also run on Windows and on 32-bit Linux, so they need no POSIX, program, network or runtime.
plumb_tests(portable
  SOURCES huge_model.cpp huge_model_test.cpp narrow_size_test.cpp system_test.cpp
  USES plumb_load plumb_test_pieces)

if(NOT PLUMB_NETWORK)
  target_sources(portable_tests PRIVATE no_network_test.cpp)
endif()
