plumb_library(load
  SOURCES convert.cpp gguf_files.cpp hugging_face_files.cpp open_model.cpp synth.cpp
          convert_to_dllama.cpp dllama_files.cpp ollama_gemma.cpp other_tokenizer.cpp recoder.cpp
  USES hub model platform text)
