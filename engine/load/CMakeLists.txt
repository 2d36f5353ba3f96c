plumb_library(load
  SOURCES check.cpp repair.cpp convert.cpp gguf_files.cpp hugging_face_files.cpp open_model.cpp synth.cpp
          convert_to_dllama.cpp dllama_files.cpp other_tokenizer.cpp recoder.cpp
  USES diagnose hub model platform text)
