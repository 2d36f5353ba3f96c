plumb_tests(platform
  SOURCES platform_test.cpp
  USES plumb_platform)
