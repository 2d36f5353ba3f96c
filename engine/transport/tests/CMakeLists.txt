plumb_tests(transport
  SOURCES chunk_cache_test.cpp link_probe_test.cpp mesh_test.cpp wire_test.cpp
  USES plumb_thread_cluster)
