plumb_tests(text
  SOURCES dllama_tokenizer_test.cpp sentence_piece_test.cpp tokenizer_test.cpp vocabulary_test.cpp
  USES plumb_tokenizer
  SLOW Tokenizer.EncodesLongRunsByEveryRowOfRules)

if(PLUMB_ALL_TESTS)
  plumb_tests(real_vocabularies SOURCES real_vocabularies_test.cpp USES plumb_tokenizer LABEL download
    THROUGH ${CMAKE_CURRENT_SOURCE_DIR}/with_vocabularies ${CMAKE_CURRENT_BINARY_DIR}/vocabularies)
endif()
