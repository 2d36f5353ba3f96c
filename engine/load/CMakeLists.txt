plumb_library(load
  SOURCES convert.cpp gguf_files.cpp hugging_face_files.cpp open_model.cpp synth.cpp
  USES hub model platform text)
