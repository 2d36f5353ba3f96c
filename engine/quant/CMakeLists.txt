plumb_library(quant
  SOURCES blocks.cpp floats.cpp tensor_type.cpp
  USES base)
