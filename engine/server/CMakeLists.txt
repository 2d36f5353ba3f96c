plumb_library(server
  SOURCES api_reply.cpp api_request.cpp request_fields.cpp scheduler.cpp
  USES runtime
  PRIVATE Threads::Threads)

if(PLUMB_SERVER)
  target_sources(plumb_server PRIVATE connection.cpp http_front.cpp)
  target_link_libraries(plumb_server PRIVATE PkgConfig::httplib)
else()
  target_sources(plumb_server PRIVATE no_http_front.cpp)
endif()
