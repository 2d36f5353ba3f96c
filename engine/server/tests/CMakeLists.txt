plumb_tests(server
  SOURCES enforced_calls_test.cpp request_test.cpp responses_test.cpp $<$<BOOL:${PLUMB_IMAGES}>:media_encoder_test.cpp>
  USES plumb_load plumb_server)
