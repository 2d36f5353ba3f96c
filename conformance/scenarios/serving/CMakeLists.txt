if(NOT PLUMB_SERVER OR NOT PLUMB_ZEROMQ)
  return()
endif()

plumb_tests(serving
  SOURCES api_test.cpp chat_test.cpp client.cpp http_test.cpp line_editing_test.cpp
          messages_test.cpp modelfile_test.cpp placed_test.cpp privacy_test.cpp reasoning_test.cpp
          soak_test.cpp transport_test.cpp
  USES plumb_test_gpu plumb_test_nodes PkgConfig::httplib LABEL cluster)
target_compile_definitions(serving_tests PRIVATE PLUMB_PROGRAM="$<TARGET_FILE:plumb>")

function(client_test name label script)
  add_test(NAME serving.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with_openai ${CMAKE_CURRENT_BINARY_DIR}/venv
      ${CMAKE_CURRENT_SOURCE_DIR}/${script} $<TARGET_FILE:plumb> ${ARGN})
  set_tests_properties(serving.${name} PROPERTIES
    LABELS ${label} RESOURCE_LOCK client_venv SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

client_test(openai_client download openai_client.py)
client_test(tool_clients download tool_clients.py scripted)
client_test(tool_clients_trained long tool_clients.py trained)
