# All but main(), so that tests can make the system fail under a command.
add_library(plumb_cli STATIC
  arguments.cpp audio.cpp bench.cpp case_runner.cpp chat.cpp check.cpp conform.cpp
  console.cpp conversation.cpp convert.cpp devices.cpp entry.cpp explain.cpp heard_prompt.cpp
  inputs.cpp inspect.cpp listening.cpp logits.cpp nodes.cpp perplexity.cpp plan.cpp pull.cpp
  record.cpp repair.cpp report.cpp run.cpp serve.cpp speaker.cpp token_times.cpp tokenize.cpp
  worker.cpp completion.cpp output_guard.cpp file_content.cpp manual.cpp suggestion.cpp)
target_link_libraries(plumb_cli PUBLIC plumb_trial plumb_bench plumb_report plumb_server plumb_hearing
                                PRIVATE CLI11::CLI11)
plumb_warnings(plumb_cli)
# It runs once, and optimizing CLI11 takes longer than compiling any kernel. But the linker may
# take this file's copies of std::string's templates for the whole program, so -O0 is too little.
set(level -O1)
if(PLUMB_SANITIZE)
  set(level -O0)
endif()
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS ${level})

add_executable(plumb main.cpp)
target_link_libraries(plumb PRIVATE plumb_cli)
plumb_warnings(plumb)
set_target_properties(plumb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
