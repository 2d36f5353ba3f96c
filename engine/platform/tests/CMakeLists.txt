plumb_tests(platform
  SOURCES delay_line_test.cpp platform_test.cpp threads_test.cpp
  USES plumb_platform)
