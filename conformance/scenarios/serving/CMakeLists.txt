if(NOT PLUMB_SERVER OR NOT PLUMB_ZEROMQ)
  return()
endif()

plumb_tests(serving
  SOURCES api_test.cpp chat_test.cpp client.cpp http_test.cpp line_editing_test.cpp
          messages_test.cpp modelfile_test.cpp placed_test.cpp privacy_test.cpp reasoning_test.cpp
          sampling_test.cpp soak_test.cpp transport_test.cpp
  USES plumb_constraints plumb_test_gpu plumb_test_nodes PkgConfig::httplib LABEL cluster)
target_compile_definitions(serving_tests PRIVATE PLUMB_PROGRAM="$<TARGET_FILE:plumb>")

add_test(NAME serving.openai_client
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with_openai ${CMAKE_CURRENT_BINARY_DIR}/venv
    ${CMAKE_CURRENT_SOURCE_DIR}/openai_client.py $<TARGET_FILE:plumb>)
set_tests_properties(serving.openai_client PROPERTIES LABELS download SKIP_RETURN_CODE 77 TIMEOUT 900)
