plumb_library(load
  SOURCES check.cpp companion_check.cpp convert.cpp convert_to_dllama.cpp dllama_files.cpp
          gguf_files.cpp hugging_face_files.cpp modelfile.cpp named_files.cpp ollama_dialects.cpp ollama_gemma.cpp
          ollama_parts.cpp open_model.cpp other_tokenizer.cpp read_watch.cpp recoder.cpp repair.cpp scanned_model.cpp synth.cpp
          checked_head.cpp repair_dspark.cpp mend_keys.cpp mlx_folder.cpp own_tower.cpp set_key.cpp
  USES chat diagnose hub model platform)
