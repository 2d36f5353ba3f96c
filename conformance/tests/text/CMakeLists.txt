plumb_tests(text SOURCES tokenizer_test.cpp vocabulary_test.cpp USES plumb_text)
