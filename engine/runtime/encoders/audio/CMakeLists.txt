plumb_library(audio_encoder
  SOURCES encoder.cpp gelu.cpp hear.cpp projector.cpp stage.cpp
  USES compute formats media model)
