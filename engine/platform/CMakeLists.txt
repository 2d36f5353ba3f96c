plumb_library(platform
  SOURCES cpu.cpp file.cpp memory.cpp output_file.cpp process.cpp system_files.cpp thread_pool.cpp
    cache_files.cpp file_lock.cpp partial_file.cpp pause.cpp
  USES base
  PRIVATE Threads::Threads)

target_sources(plumb_platform PRIVATE file_tree.cpp)
