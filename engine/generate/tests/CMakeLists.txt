plumb_tests(generate
  SOURCES batcher_test.cpp reuse_test.cpp sampling_test.cpp text_test.cpp together_test.cpp
  USES plumb_conformance)
