plumb_tests(limits
  SOURCES limits_test.cpp
  USES plumb_limits)
