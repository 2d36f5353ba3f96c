plumb_library(platform
  SOURCES child_process.cpp cpu_features.cpp delay_line.cpp file_findings.cpp file_guard.cpp
          file_tree.cpp loopback.cpp pages.cpp partial_names.cpp paths.cpp pause.cpp resolve.cpp
          service.cpp thread_places.cpp thread_pool.cpp write_file.cpp
  USES base
  PRIVATE Threads::Threads)

set(system_sources cache_files.cpp command_line.cpp cpu.cpp digest.cpp file.cpp file_lock.cpp host.cpp
    memory.cpp output_file.cpp partial_entry.cpp partial_file.cpp process.cpp secret_bytes.cpp
    shared_library.cpp socket.cpp spawn.cpp standard_input.cpp temporary_folder.cpp topology.cpp)
if(WIN32)
  list(APPEND system_sources child_command.cpp fine_timer.cpp fma.cpp schannel.cpp win32.cpp)
  list(TRANSFORM system_sources PREPEND windows/)
  target_link_libraries(plumb_platform PRIVATE bcrypt crypt32 secur32 winmm ws2_32)
  # Ours and not MinGW's, whichever library asks first.
  target_link_options(plumb_platform INTERFACE LINKER:--undefined=fma)
else()
  list(APPEND system_sources change_watch.cpp system_files.cpp)
  list(TRANSFORM system_sources PREPEND linux/)
  target_link_libraries(plumb_platform PRIVATE OpenSSL::Crypto PkgConfig::hwloc ${CMAKE_DL_LIBS})
endif()
target_sources(plumb_platform PRIVATE ${system_sources})

# A library of its own, so that only the program links libedit.
if(PLUMB_RUNTIME AND WIN32)
  plumb_library(line_input SOURCES line_input.cpp windows/line_editor.cpp USES platform)
elseif(PLUMB_RUNTIME)
  plumb_library(line_input SOURCES line_input.cpp linux/line_editor.cpp linux/terminal_guard.cpp
    USES platform
    PRIVATE PkgConfig::libedit)
endif()
