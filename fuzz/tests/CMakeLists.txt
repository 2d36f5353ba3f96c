plumb_tests(fuzz SOURCES replay_test.cpp USES plumb_fuzz)
target_compile_definitions(fuzz_tests PRIVATE PLUMB_REGRESSIONS="${PROJECT_SOURCE_DIR}/fuzz/regressions")
