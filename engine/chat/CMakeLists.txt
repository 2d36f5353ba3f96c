add_subdirectory(jinja)
add_subdirectory(templates)
plumb_library(chat
  SOURCES chat_template.cpp chat_variables.cpp conversation_json.cpp image_parts.cpp
          media_placeholder.cpp message_ends.cpp reasoning.cpp replies/call_parser.cpp
          replies/control_marks.cpp replies/reply_parser.cpp tools/fit_conversation.cpp
          tools/read_calls.cpp tools/syntax.cpp tools/template_tools.cpp tools/tool.cpp
          tools/values.cpp tools/write_calls.cpp
  USES chat_templates tokenizer
  PRIVATE plumb_jinja)
if(MINGW)
  target_compile_definitions(plumb_chat PRIVATE _POSIX_C_SOURCE=200809L)  # For localtime_r.
endif()
