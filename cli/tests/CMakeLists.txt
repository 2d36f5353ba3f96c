plumb_tests(cli SOURCES commands_test.cpp failures_test.cpp list_test.cpp process_test.cpp usage_test.cpp
  USES plumb_test_program plumb_hub plumb_quant
  SLOW Process.ConformNeedsNoFilesAndNoHome Commands.AChatReplyLacksTheSpaceThatSentencePiecePutsBeforeAText)
plumb_tests(real_model SOURCES real_model_test.cpp USES plumb_test_program LABEL download)
