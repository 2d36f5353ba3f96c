plumb_library(quant
  SOURCES blocks.cpp encoders.cpp floats.cpp grouped_blocks.cpp seeded_blocks.cpp tensor_type.cpp
  USES base)
