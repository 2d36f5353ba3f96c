plumb_library(tokenizer
  SOURCES added_tokens.cpp bpe_model.cpp byte_alphabet.cpp merge_queue.cpp merges.cpp pattern.cpp
          pattern_syntax.cpp piece_spelling.cpp pre_tokenizer.cpp scores.cpp
          sentence_piece_model.cpp text_rules.cpp token_index.cpp tokenizer.cpp unicode.cpp
          vocabulary.cpp vocab/from_dllama.cpp vocab/from_gguf.cpp vocab/from_hugging_face.cpp
          vocab/json_field.cpp vocab/json_pipeline.cpp vocab/json_tokens.cpp vocab/older_folders.cpp
          vocab/protobuf.cpp vocab/ranked_tokens.cpp vocab/rules_guess.cpp
          vocab/sentence_piece_file.cpp vocab/stored_rules.cpp vocab/to_dllama.cpp vocab/to_gguf.cpp
          vocab/suggested_sampling.cpp vocab/token_faults.cpp vocab/turn_marks.cpp
  USES base formats
  PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::xxhash)
