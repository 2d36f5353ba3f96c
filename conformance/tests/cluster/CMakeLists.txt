plumb_tests(cluster
  SOURCES chunk_cache_test.cpp jobs_test.cpp link_probe_test.cpp mesh_test.cpp
          planner_memory_test.cpp planner_speed_test.cpp rounded_blocks_test.cpp timing_test.cpp
          wire_test.cpp
  USES plumb_thread_cluster
  SLOW Planner.TheLargestClusterIsPlannedAndRefused)
