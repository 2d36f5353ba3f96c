plumb_tests(cluster
  SOURCES jobs_test.cpp model_outline_test.cpp planner_memory_test.cpp planner_offload_test.cpp
          pipeline_test.cpp planner_speed_test.cpp replication_test.cpp
  USES plumb_thread_cluster
  SLOW Planner.TheLargestClusterIsPlannedAndRefused)
