plumb_tests(deep SOURCES weights_test.cpp USES plumb_test_program plumb_diagnose)
