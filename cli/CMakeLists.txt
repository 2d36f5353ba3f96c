add_executable(plumb
  arguments.cpp bench.cpp check.cpp conform.cpp console.cpp conversation.cpp convert.cpp inputs.cpp inspect.cpp logits.cpp
  main.cpp one_node.cpp perplexity.cpp pull.cpp repair.cpp run.cpp tokenize.cpp)
target_link_libraries(plumb PRIVATE plumb_conformance plumb_perf CLI11::CLI11)
plumb_warnings(plumb)
set_target_properties(plumb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

target_sources(plumb PRIVATE companions.cpp explain.cpp)
# It runs once, and optimizing CLI11 takes longer than compiling any kernel. But the linker
# takes this file's copies of std::string's templates for the whole program, so -O0 is too little.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O1)
