plumb_library(model
  SOURCES architecture.cpp binding.cpp from_gguf.cpp from_hugging_face.cpp model.cpp rope.cpp
          rope_settings.cpp settings.cpp shape.cpp slots.cpp tensor.cpp
  USES formats)
