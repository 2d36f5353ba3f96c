include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)

set(fixtures ${PROJECT_SOURCE_DIR}/fixtures)
file(GLOB_RECURSE embedded RELATIVE ${fixtures} CONFIGURE_DEPENDS
  ${fixtures}/suite.json ${fixtures}/engine_cases.json ${fixtures}/chat_cases.json
  ${fixtures}/golden.py ${fixtures}/golden_text.txt ${fixtures}/models/* ${fixtures}/goldens/*
  ${fixtures}/pictures/*)
plumb_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp ${fixtures} ${embedded})

# Our own engine, against goldens and against itself.
plumb_library(conformance
  SOURCES accuracy.cpp case.cpp catalogue.cpp device_cases.cpp embedded.cpp export.cpp golden.cpp outcome.cpp
          record_golden.cpp same_bits.cpp suite.cpp transformers_golden.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp
  USES cluster generate load)

plumb_library(replay
  SOURCES replay/arithmetic.cpp replay/mistakes.cpp replay/reference.cpp replay/reordering.cpp
          replay/replay.cpp replay/row_cache.cpp trace/diff.cpp trace/trace.cpp trace/weight_types.cpp
  USES cluster generate load)

plumb_library(scripted
  SOURCES scripted/families.cpp scripted/ngram_model.cpp scripted/scripted_model.cpp
  USES chat load)

plumb_library(engines
  SOURCES engines/adapter.cpp engines/chat.cpp engines/command.cpp engines/dllama.cpp engines/endpoint.cpp
          engines/identity.cpp engines/image_chat.cpp engines/launched.cpp engines/llama_server.cpp engines/ollama.cpp
          engines/openai.cpp engines/setup.cpp
          engines/$<IF:$<BOOL:${PLUMB_NETWORK}>,,no_>http_server.cpp
  USES replay)

# Other engines, against the reference.
plumb_library(cases
  SOURCES cases/chat/exchanges.cpp cases/chat/prompt_cases.cpp cases/chat/reply_cases.cpp cases/chat/reply_faults.cpp
          cases/comparison.cpp cases/diagnosis.cpp cases/draft_cases.cpp cases/engine_suite.cpp
          cases/greedy.cpp cases/image_cases.cpp cases/invariance_cases.cpp cases/loader_cases.cpp cases/logit_cases.cpp
          cases/long_prompt.cpp cases/prompts.cpp cases/seeded_files.cpp cases/seeded_models.cpp cases/stale_state.cpp
          cases/text_cases.cpp cases/token_cases.cpp cases/harness.cpp
          cases/state/causes.cpp cases/state/dialogue.cpp cases/state/histories.cpp cases/state/kept_state.cpp
          cases/state/state_cases.cpp cases/state/trials.cpp
  USES conformance engines images scripted)

add_subdirectory(conversion)
add_subdirectory(makers)
