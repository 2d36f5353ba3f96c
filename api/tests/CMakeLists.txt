plumb_tests(api SOURCES api_test.cpp USES plumbline plumb_load plumb_test_program)

if(PLUMB_SANITIZE OR NOT PLUMB_INSTALL)
  return()
endif()
foreach(way find_package fetch_content)
  add_test(NAME consumer.${way} COMMAND ${CMAKE_COMMAND}
    -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR} -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${way}
    -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER} -P ${CMAKE_CURRENT_SOURCE_DIR}/${way}.cmake)
  set_tests_properties(consumer.${way} PROPERTIES LABELS slow TIMEOUT 900 SKIP_REGULAR_EXPRESSION "Skipped: ")
endforeach()
