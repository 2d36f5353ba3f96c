plumb_tests(properties
  SOURCES file_properties_test.cpp generators.cpp random_model.cpp run_properties_test.cpp
  USES plumb_test_spelling plumb_cluster plumb_generate rapidcheck)
