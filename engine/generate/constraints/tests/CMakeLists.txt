plumb_tests(constraints SOURCES constrained_test.cpp format_test.cpp schema_test.cpp
  USES plumb_conformance plumb_constraints)
