plumb_library(model
  SOURCES architecture.cpp binding.cpp contradictions.cpp from_gguf.cpp from_hugging_face.cpp model.cpp rope.cpp
          rope_settings.cpp setting_account.cpp settings.cpp config.cpp slots.cpp tensor.cpp
          from_dllama.cpp to_dllama.cpp
  USES formats)
