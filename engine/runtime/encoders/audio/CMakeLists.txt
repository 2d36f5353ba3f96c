plumb_library(audio_encoder
  SOURCES encoder.cpp gelu.cpp encode_audio.cpp projector.cpp stage.cpp
  USES compute formats media model)
