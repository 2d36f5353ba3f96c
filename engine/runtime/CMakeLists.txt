plumb_library(runtime
  SOURCES engine.cpp exchange.cpp forward.cpp placement.cpp runner.cpp shard.cpp share.cpp
          timing.cpp weights.cpp devices/self_test.cpp devices/backend.cpp
  USES compute transport vulkan
  PRIVATE Threads::Threads)

add_subdirectory(encoders/audio)
