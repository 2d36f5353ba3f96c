plumb_library(bench
  SOURCES peer.cpp projection.cpp rpc_servers.cpp samples.cpp sweep.cpp timed_job.cpp
  USES limits results)
