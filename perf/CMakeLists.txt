plumb_library(perf
  SOURCES bench.cpp
  USES runtime)
