plumb_library(text
  SOURCES added_tokens.cpp bpe_model.cpp byte_alphabet.cpp gap.cpp json_field.cpp
          json_pipeline.cpp json_tokens.cpp merge_queue.cpp merges.cpp older_folders.cpp pattern.cpp
          pattern_syntax.cpp piece_spelling.cpp pre_tokenizer.cpp protobuf.cpp reply_text.cpp
          rules_guess.cpp sampling.cpp scores.cpp sentence_piece_file.cpp sentence_piece_model.cpp
          text_rules.cpp token_index.cpp tokenizer.cpp unicode.cpp
          vocabulary.cpp vocabulary_from_dllama.cpp vocabulary_from_gguf.cpp
          vocabulary_from_hugging_face.cpp vocabulary_rules.cpp vocabulary_to_dllama.cpp
          vocabulary_to_gguf.cpp
  USES base formats
  PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::xxhash)

add_subdirectory(jinja)
add_subdirectory(chat_templates)
target_sources(plumb_text PRIVATE chat_template.cpp chat_variables.cpp conversation_json.cpp
               lists.cpp message_ends.cpp)
target_link_libraries(plumb_text PUBLIC plumb_chat_templates PRIVATE plumb_jinja)
if(MINGW)
  target_compile_definitions(plumb_text PRIVATE _POSIX_C_SOURCE=200809L)  # For localtime_r.
endif()
