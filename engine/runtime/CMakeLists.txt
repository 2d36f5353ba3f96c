plumb_library(runtime
  SOURCES engine.cpp exchange.cpp forward.cpp generate.cpp perplexity.cpp placement.cpp share.cpp weights.cpp
  USES cluster compute text
  PRIVATE Threads::Threads)
