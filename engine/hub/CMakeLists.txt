plumb_library(hub
  SOURCES cache_folder.cpp checksum.cpp download.cpp file_choice.cpp http.cpp hub.cpp hub_api.cpp
    hub_name.cpp listing.cpp ollama.cpp pull_hub.cpp pull_url.cpp repo_cache.cpp retry.cpp
    settings.cpp snapshot.cpp url.cpp
  USES platform
  PRIVATE CURL::libcurl OpenSSL::Crypto)

target_sources(plumb_hub PRIVATE file_reply.cpp range_fetch.cpp range_reader.cpp remote_tree.cpp)
