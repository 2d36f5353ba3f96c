plumb_tests(server
  SOURCES request_test.cpp responses_test.cpp
  USES plumb_load plumb_server)
