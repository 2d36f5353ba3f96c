plumb_tests(catalogue SOURCES catalogue_test.cpp lookalike_test.cpp USES plumb_test_program plumb_formats)
target_compile_definitions(catalogue_tests PRIVATE PLUMB_SOURCES="${PROJECT_SOURCE_DIR}")
