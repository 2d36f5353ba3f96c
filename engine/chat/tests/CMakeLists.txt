plumb_tests(chat SOURCES chat_template_test.cpp USES plumb_chat)
