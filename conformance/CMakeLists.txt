include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)

set(fixtures ${PROJECT_SOURCE_DIR}/fixtures)
file(GLOB_RECURSE embedded RELATIVE ${fixtures} CONFIGURE_DEPENDS
  ${fixtures}/suite.json ${fixtures}/engine_cases.json ${fixtures}/models/* ${fixtures}/goldens/*)
plumb_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp ${fixtures} ${embedded})

# Our own engine, against goldens and against itself.
plumb_library(conformance
  SOURCES accuracy.cpp case.cpp catalogue.cpp device_cases.cpp embedded.cpp export.cpp golden.cpp outcome.cpp
          record_golden.cpp same_bits.cpp suite.cpp ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp
  USES load runtime)

plumb_library(replay
  SOURCES replay/arithmetic.cpp replay/mistakes.cpp replay/reference.cpp replay/replay.cpp
          replay/row_cache.cpp trace/diff.cpp trace/trace.cpp trace/weight_types.cpp
  USES load runtime)

plumb_library(engines
  SOURCES engines/adapter.cpp engines/command.cpp engines/dllama.cpp engines/endpoint.cpp
          engines/identity.cpp engines/launched.cpp engines/llama_server.cpp engines/ollama.cpp
          engines/openai.cpp engines/setup.cpp
          engines/$<IF:$<BOOL:${PLUMB_NETWORK}>,,no_>http_server.cpp
  USES replay)

# Other engines, against the reference.
plumb_library(trial
  SOURCES trial/comparison.cpp trial/diagnosis.cpp trial/engine_suite.cpp
          trial/greedy.cpp trial/invariance_cases.cpp trial/loader_cases.cpp trial/logit_cases.cpp
          trial/prompts.cpp trial/seeded_files.cpp trial/text_cases.cpp trial/token_cases.cpp
          trial/trial.cpp
  USES conformance engines)

add_subdirectory(makers)
