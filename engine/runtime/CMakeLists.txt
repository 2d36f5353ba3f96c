plumb_library(runtime
  SOURCES batcher.cpp cached_prompt.cpp continuation.cpp drafter.cpp engine.cpp exchange.cpp
          forward.cpp generate.cpp
          perplexity.cpp placement.cpp runner.cpp shard.cpp share.cpp timing.cpp weights.cpp
          devices/proof.cpp devices/site.cpp devices/survey_sites.cpp
          planner/memory_need.cpp planner/packing.cpp planner/plan.cpp planner/planner.cpp
          planner/profile.cpp planner/refusal.cpp planner/remarks.cpp planner/survey.cpp
          nodes/last_plan.cpp nodes/measure_nodes.cpp nodes/meet_workers.cpp nodes/messages.cpp
          nodes/model_outline.cpp nodes/node_runner.cpp nodes/plan_job.cpp nodes/speed_probe.cpp
          nodes/start.cpp nodes/weight_stream.cpp nodes/worker.cpp nodes/worker_job.cpp
          nodes/request.cpp
  USES cluster compute text vulkan
  PRIVATE Threads::Threads)

add_subdirectory(hearing)
