plumb_tests(companions SOURCES companions_test.cpp ../files/spelling.cpp
  USES plumb_test_program plumb_load)
