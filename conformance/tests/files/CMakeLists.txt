plumb_tests(files
  SOURCES spelling.cpp dllama_test.cpp gguf_variants_test.cpp large_test.cpp ollama_test.cpp
  USES plumb_test_program plumb_load plumb_runtime)
