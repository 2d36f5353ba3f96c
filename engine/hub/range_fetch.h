#pragma once

#include <cstdint>
#include <string>

#include "hub/download.h"

namespace plumb {

// A file on a server, and what the replies so far have shown of it.
struct RemoteFile {
  Url url;
  std::string name;        // For findings.
  FileVersion version;     // Every reply must match what is known here.
  bool immutable = false;  // The address names one version, whatever ETag each host makes up.
  bool ignores_ranges = false;
};

// The bytes from `first` to `needed_end` are required; those up to `wanted_end` are read-ahead.
struct RangeRequest {
  uint64_t first = 0;
  uint64_t needed_end = 0;
  uint64_t wanted_end = 0;
  bool hurried = false;  // As in HttpRequest.
};

// Retries and resumes. Afterwards the file's size is known, and only its end makes the result
// shorter than needed. The exception is a web page, whose start is returned with or without a size.
Result<std::string> fetch_range(HttpClient& client, RemoteFile& file, const RangeRequest& order);

}  // namespace plumb
