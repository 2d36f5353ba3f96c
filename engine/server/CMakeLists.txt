plumb_library(server
  SOURCES access.cpp admission.cpp api_reply.cpp api_request.cpp prompts.cpp request_fields.cpp
          choice_writer.cpp
          routes.cpp scheduler.cpp tools/tool_fields.cpp
  USES chat generate
  PRIVATE Threads::Threads)

if(PLUMB_SERVER)
  target_sources(plumb_server PRIVATE connection.cpp http_transport.cpp request_body.cpp)
  target_link_libraries(plumb_server PRIVATE Boost::headers ZLIB::ZLIB)
  target_compile_definitions(plumb_server PRIVATE BOOST_ASIO_NO_DEPRECATED)
  # Boost is slow to compile, and should not be compiled again for a change of a route.
  set_source_files_properties(connection.cpp http_transport.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON)
else()
  target_sources(plumb_server PRIVATE no_http_transport.cpp)
endif()
