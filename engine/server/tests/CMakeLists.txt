plumb_tests(server
  SOURCES request_test.cpp responses_test.cpp $<$<BOOL:${PLUMB_IMAGES}>:media_encoder_test.cpp>
  USES plumb_load plumb_server)
