plumb_library(thread_cluster SOURCES memory_network.cpp thread_cluster.cpp USES cluster generate load)

plumb_library(fuzz
  SOURCES audio_target.cpp download_target.cpp gguf_sketch.cpp image_target.cpp message_target.cpp
          model_targets.cpp mutate.cpp mutate_gguf.cpp mutate_json.cpp odd_seeds.cpp offsets.cpp promises.cpp
          reply_target.cpp request_target.cpp results_target.cpp script.cpp seeds.cpp targets.cpp
          tool_call_target.cpp trace_target.cpp virtual_files.cpp
  USES encoders cases conformance logs report server thread_cluster)
target_compile_definitions(plumb_fuzz PRIVATE PLUMB_FIXTURES="${PROJECT_SOURCE_DIR}/fixtures"
  PLUMB_HAS_ZEROMQ=$<BOOL:${PLUMB_ZEROMQ}>)

if(NOT PLUMB_FUZZ)
  return()
endif()

function(plumb_fuzz_program name)
  add_executable(${name} ${ARGN} fuzzer.cpp)
  target_link_libraries(${name} PRIVATE plumb_fuzz)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  plumb_warnings(${name})
endfunction()

plumb_fuzz_program(plumb_fuzzer)

# Coverage is of the code that reads files and messages. In kernels it would only slow the tests down.
foreach(layer base quant formats tokenizer chat jinja media model hub diagnose logs load transport runtime
              encoders cluster generate server conformance replay engines cases results report)
  target_compile_options(plumb_${layer} PRIVATE
    -fsanitize=fuzzer-no-link -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/not_ours.txt)
endforeach()
# Sizes from files must neither wrap nor lose bits. The standard library does both on purpose.
foreach(layer base formats tokenizer chat model diagnose load conformance)
  target_compile_options(plumb_${layer} PRIVATE
    -fsanitize=unsigned-integer-overflow,implicit-integer-truncation
    -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/unchecked.txt)
endforeach()

# Replays a corpus with its own copy of the parsers, which counts the branches taken.
get_target_property(parsers plumb_formats SOURCES)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/engine/formats/)
plumb_fuzz_program(plumb_fuzz_coverage EXCLUDE_FROM_ALL ${parsers})
target_compile_options(plumb_fuzz_coverage PRIVATE -O0 -fprofile-instr-generate -fcoverage-mapping)
target_link_options(plumb_fuzz_coverage PRIVATE -fprofile-instr-generate)
set_target_properties(plumb_fuzz_coverage PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
