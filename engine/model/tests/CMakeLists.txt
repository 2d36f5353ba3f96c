plumb_tests(model SOURCES convert_test.cpp description_test.cpp hadamard_test.cpp scales_test.cpp families_test.cpp ollama_gemma_test.cpp
  USES plumb_load
  SLOW Families.AMisshapenTensorIsNamed)
plumb_tests(settings SOURCES long_rope_test.cpp other_engines_test.cpp qwen35_test.cpp settings_test.cpp
  USES plumb_test_spelling)
