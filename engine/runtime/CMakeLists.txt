plumb_library(runtime
  SOURCES batch.cpp engine.cpp exchange.cpp forward.cpp pass_memory.cpp placement.cpp runner.cpp
          layer_by_layer.cpp logits.cpp media.cpp shard.cpp share.cpp timing.cpp weights.cpp
          engine_queue.cpp logit_parts.cpp rounded_residual.cpp sharded_logits.cpp
          blocks/attention.cpp blocks/delta_net.cpp blocks/feed_forward.cpp blocks/latent_attention.cpp
          blocks/layer_inputs.cpp blocks/mamba.cpp blocks/short_conv.cpp blocks/step.cpp
          blocks/compressed_attention.cpp blocks/indexer.cpp blocks/ngrams.cpp blocks/streams.cpp
          state/capacity.cpp state/sequence_states.cpp
          drafts/head_engine.cpp drafts/head_pass.cpp
          devices/self_test.cpp devices/backend.cpp
  USES compute transport vulkan
  PRIVATE Threads::Threads)

add_subdirectory(encoders)
