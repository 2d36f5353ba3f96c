plumb_tests(formats
  SOURCES gguf_test.cpp safetensors_test.cpp
  USES plumb_formats)
