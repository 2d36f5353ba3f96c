plumb_tests(hub
  SOURCES mock_hub.cpp mock_server.cpp pull_fixture.cpp
    cache_test.cpp choice_test.cpp name_test.cpp transfer_test.cpp url_test.cpp
  USES plumb_hub PkgConfig::httplib)
