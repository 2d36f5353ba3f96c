plumb_tests(limits
  SOURCES limits_test.cpp
  USES plumb_limits)

if(PLUMB_MICRO)
  plumb_tests(micro
    SOURCES micro_test.cpp
    USES plumb_compute plumb_test_program
    LABEL micro)
  target_compile_definitions(micro_tests PRIVATE
    PLUMB_MICRO_PROGRAM="$<TARGET_FILE:plumb_micro>" PLUMB_HAS_ZEROMQ=$<BOOL:${PLUMB_ZEROMQ}>)
  add_dependencies(micro_tests plumb_micro)
endif()
