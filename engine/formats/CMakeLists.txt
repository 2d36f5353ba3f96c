plumb_library(formats
  SOURCES metadata.cpp
  USES base)
