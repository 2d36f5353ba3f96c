plumb_tests(base SOURCES input_test.cpp numbers_test.cpp platform_test.cpp USES plumb_generate)
