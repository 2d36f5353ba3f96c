plumb_tests(check SOURCES check_test.cpp repair_test.cpp scenarios_test.cpp USES plumb_test_spelling)
