plumb_tests(runtime
  SOURCES architectures_test.cpp engine_test.cpp group_test.cpp media_test.cpp rounded_residual_test.cpp
          sequence_states_test.cpp sparse_test.cpp timing_test.cpp verdicts_test.cpp
  USES plumb_conformance)
