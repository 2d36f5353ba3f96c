plumb_tests(base
  SOURCES input_test.cpp numbers_test.cpp
  USES plumb_generate)
