plumb_library(model
  SOURCES architecture.cpp binding.cpp from_gguf.cpp from_hugging_face.cpp model.cpp rope.cpp
          settings.cpp shape.cpp tensor.cpp
  USES formats)
