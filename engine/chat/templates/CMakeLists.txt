# Each NAME.jinja becomes a row of the table in built_in.cpp.
set(rows "")
foreach(name chatml qwen3 qwen3.5 llama2 llama3 llama3.1 mistral mistral3 zephyr deepseek-r1
             deepseek-v3.1 gemma gemma4 phi3 gpt-oss glm4)
  file(READ ${name}.jinja source)
  string(APPEND rows "{\"${name}\", R\"jinja(${source})jinja\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.jinja)
endforeach()
file(CONFIGURE OUTPUT built_in_rows.inc CONTENT "@rows@" @ONLY)

plumb_library(chat_templates SOURCES built_in.cpp USES base)
target_include_directories(plumb_chat_templates PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
