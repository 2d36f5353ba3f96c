plumb_tests(model SOURCES convert_test.cpp description_test.cpp ollama_gemma_test.cpp USES plumb_load)
