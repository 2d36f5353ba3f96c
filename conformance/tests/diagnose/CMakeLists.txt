plumb_tests(check SOURCES check_test.cpp repair_test.cpp scenarios_test.cpp USES plumb_test_spelling)
plumb_tests(remote SOURCES remote_test.cpp USES plumb_test_hub plumb_test_spelling)
