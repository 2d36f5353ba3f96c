plumb_library(diagnose
  SOURCES upstream.cpp
  USES hub model text)
