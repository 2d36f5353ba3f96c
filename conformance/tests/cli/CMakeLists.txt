add_library(plumb_test_program STATIC program.cpp)
target_link_libraries(plumb_test_program PUBLIC plumb_test_support)
target_compile_definitions(plumb_test_program PRIVATE PLUMB_PROGRAM="$<TARGET_FILE:plumb>")
target_compile_options(plumb_test_program PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
add_dependencies(plumb_test_program plumb)

plumb_tests(cli SOURCES commands_test.cpp failures_test.cpp process_test.cpp usage_test.cpp
  USES plumb_test_program
  SLOW Process.ConformNeedsNoFilesAndNoHome Commands.AChatReplyLacksTheSpaceThatSentencePiecePutsBeforeAText)
plumb_tests(real_model SOURCES real_model_test.cpp USES plumb_test_program LABEL download)
