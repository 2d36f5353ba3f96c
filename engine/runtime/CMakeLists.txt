plumb_library(runtime
  SOURCES batch.cpp engine.cpp exchange.cpp forward.cpp pass_memory.cpp placement.cpp runner.cpp
          shard.cpp share.cpp timing.cpp weights.cpp
          logits.cpp blocks/attention.cpp blocks/delta_net.cpp blocks/feed_forward.cpp blocks/step.cpp
          state/capacity.cpp state/sequence_states.cpp
          devices/self_test.cpp devices/backend.cpp
  USES compute transport vulkan
  PRIVATE Threads::Threads)

add_subdirectory(encoders/audio)
