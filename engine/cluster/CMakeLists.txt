plumb_library(cluster
  SOURCES in_process.cpp
  USES base platform
  PRIVATE Threads::Threads)
