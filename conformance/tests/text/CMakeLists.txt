plumb_tests(text
  SOURCES dllama_tokenizer_test.cpp sentence_piece_test.cpp tokenizer_test.cpp vocabulary_test.cpp
  USES plumb_text
  SLOW Tokenizer.EncodesLongRunsByEveryRowOfRules)
