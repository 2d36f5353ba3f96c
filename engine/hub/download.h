#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/progress.h"
#include "base/result.h"
#include "hub/http.h"

namespace plumb {

// What is known of one version of a remote file. Any of it may be missing.
struct FileVersion {
  std::optional<uint64_t> size;
  std::string checksum;
  std::string etag;
  std::string last_modified;
};

struct Download {
  Url url;
  std::string what;  // For progress.
  std::string partial_path;
  std::string path;
  FileVersion version;  // What the partial file is the start of.
  bool refuse_web_page = false;

  // Set if the file at `url` may change. Whenever a reply starts from the first byte, the partial
  // file is emptied, and this returns the version that the new bytes must match.
  std::function<Result<FileVersion>(const HttpReply&)> on_restart;

  // Called once the bytes are known to be good, before they replace what is at `path`.
  std::function<Status(const FileVersion&)> before_commit;
};

// Fetches what the partial file lacks, checks the whole, and only then names it `path`. The caller
// holds the lock. After a failure, bytes that may be good stay for the next run. The result always
// has a size and a checksum.
Result<FileVersion> download(HttpClient& client, const Download& job, const Progress& progress);

}  // namespace plumb
