plumb_library(server
  SOURCES admission.cpp api_reply.cpp api_request.cpp choice_writer.cpp
          prompts.cpp request_fields.cpp response_format.cpp routes.cpp sampling_fields.cpp
          scheduler.cpp access/access.cpp access/cors.cpp endpoints/metrics.cpp
          endpoints/token_routes.cpp media/media_encoder.cpp media/media_parts.cpp
          media/media_queue.cpp responses/input_items.cpp responses/responses_reply.cpp
          responses/responses_request.cpp tools/call_format.cpp tools/reply_format.cpp
          tools/tool_fields.cpp
  USES chat constraints generate images
  PRIVATE Threads::Threads)

if(PLUMB_SERVER)
  target_sources(plumb_server PRIVATE connection.cpp http_transport.cpp request_body.cpp)
  target_link_libraries(plumb_server PRIVATE Boost::headers ZLIB::ZLIB "$<$<BOOL:${WIN32}>:mswsock;ws2_32>")
  target_compile_definitions(plumb_server PRIVATE BOOST_ASIO_NO_DEPRECATED)
  # Boost is slow to compile, and should not be compiled again for a change of a route.
  set_source_files_properties(connection.cpp http_transport.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON)
else()
  target_sources(plumb_server PRIVATE no_http_transport.cpp)
endif()
