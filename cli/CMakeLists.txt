# All but main(), so that tests can make the system fail under a command.
add_library(plumb_cli STATIC
  arguments.cpp command_table.cpp command_words.cpp audio.cpp case_runner.cpp completion.cpp
  console.cpp conversation.cpp entry.cpp estimate.cpp file_content.cpp chat_images.cpp media_prompt.cpp
  inputs.cpp listening.cpp manual.cpp nodes.cpp output_guard.cpp model_bundle.cpp suggestion.cpp
  token_times.cpp commands/bench.cpp commands/chat.cpp commands/check.cpp commands/compare.cpp
  commands/conform.cpp commands/convert.cpp commands/devices.cpp commands/explain.cpp
  commands/inspect.cpp commands/list.cpp commands/logits.cpp commands/perplexity.cpp commands/plan.cpp
  commands/pull.cpp commands/record.cpp commands/repair.cpp commands/report.cpp commands/run.cpp
  commands/serve.cpp commands/tokenize.cpp commands/worker.cpp)
target_link_libraries(plumb_cli
  PUBLIC plumb_cases plumb_conversion plumb_bench plumb_report plumb_server plumb_images
  PRIVATE plumb_line_input plumb_logs CLI11::CLI11)
plumb_warnings(plumb_cli)
plumb_optimize_less(plumb_cli)

add_executable(plumb main.cpp)
target_link_libraries(plumb PRIVATE plumb_cli)
plumb_warnings(plumb)
set_target_properties(plumb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
