add_library(plumb_test_hub STATIC mock_hub.cpp mock_server.cpp pull_fixture.cpp)
target_link_libraries(plumb_test_hub PUBLIC plumb_test_support plumb_hub PRIVATE PkgConfig::httplib)
target_compile_options(plumb_test_hub PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)

plumb_tests(hub
  SOURCES cache_test.cpp choice_test.cpp name_test.cpp outage_test.cpp range_test.cpp tag_test.cpp
    token_test.cpp transfer_test.cpp url_test.cpp
  USES plumb_test_hub)
