plumb_library(platform
  SOURCES cpu_features.cpp file_findings.cpp file_tree.cpp pages.cpp paths.cpp pause.cpp
          thread_pool.cpp write_file.cpp
  USES base
  PRIVATE Threads::Threads)

set(system_sources cpu.cpp digest.cpp file.cpp memory.cpp output_file.cpp process.cpp)
if(WIN32)
  list(APPEND system_sources win32.cpp)
  list(TRANSFORM system_sources PREPEND windows/)
  target_link_libraries(plumb_platform PRIVATE bcrypt)
else()
  # Only downloads and running models need all but the last.
  list(APPEND system_sources cache_files.cpp child_process.cpp file_lock.cpp host.cpp
       line_input.cpp partial_file.cpp resolve.cpp service.cpp shared_library.cpp socket.cpp spawn.cpp
       temporary_folder.cpp system_files.cpp)
  list(TRANSFORM system_sources PREPEND linux/)
  target_link_libraries(plumb_platform PRIVATE OpenSSL::Crypto ${CMAKE_DL_LIBS})
endif()
target_sources(plumb_platform PRIVATE ${system_sources})
