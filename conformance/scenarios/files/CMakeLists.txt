add_library(plumb_test_spelling STATIC spelling.cpp)
target_link_libraries(plumb_test_spelling PUBLIC plumb_test_pieces plumb_test_program plumb_load)
target_compile_options(plumb_test_spelling PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)

plumb_tests(files
  SOURCES dllama_test.cpp gguf_variants_test.cpp large_test.cpp limits_test.cpp ollama_test.cpp
    windows_text_test.cpp
  USES plumb_test_spelling plumb_cases LABEL thorough)
plumb_tests(safe_files SOURCES changed_files_test.cpp damaged_weights_test.cpp outputs_test.cpp
  USES plumb_test_spelling plumb_cases LABEL thorough)
