plumb_tests(chat
  SOURCES chat_template_test.cpp message_ends_test.cpp reasoning_test.cpp template_tools_test.cpp
          tool_calls_test.cpp
  USES plumb_chat)
