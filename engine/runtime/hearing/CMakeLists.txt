plumb_library(hearing
  SOURCES encoder.cpp gelu.cpp hear.cpp projector.cpp stage.cpp
  USES audio compute formats model)
