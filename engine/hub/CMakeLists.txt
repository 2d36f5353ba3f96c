plumb_library(hub
  SOURCES checksum.cpp gguf_names.cpp hub_name.cpp ollama.cpp percent_encoding.cpp scheme.cpp
  USES platform)

if(PLUMB_NETWORK)
  target_sources(plumb_hub PRIVATE
    cache_folder.cpp cached_models.cpp download.cpp file_choice.cpp file_reply.cpp http.cpp hub.cpp
    hub_api.cpp listing.cpp pull_hub.cpp pull_url.cpp range_fetch.cpp range_reader.cpp remote_tree.cpp
    repo_cache.cpp retry.cpp settings.cpp snapshot.cpp url.cpp)
  target_link_libraries(plumb_hub PRIVATE CURL::libcurl)
else()
  target_sources(plumb_hub PRIVATE no_network.cpp)
endif()
