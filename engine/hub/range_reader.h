#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "base/byte_source.h"
#include "hub/range_fetch.h"

namespace plumb {

// Reads a remote model's files by range requests, over one connection and with one bounded cache.
// Several threads may use it; they take turns.
class RangeReader : public std::enable_shared_from_this<RangeReader> {
 public:
  explicit RangeReader(HttpSettings settings) : client_(std::move(settings)) {}

  struct Opened {
    SourcePtr source;
    std::string checksum;  // If the server names one.
  };

  // Fetches the file's start, which tells its size. A web page is `not_a_model`.
  Result<Opened> open(RemoteFile file, bool hurried = false);

 private:
  class Source;

  struct Stream {
    RemoteFile file;
    uint64_t run_begin = 0;  // The latest stretch that was fetched without a gap.
    uint64_t run_end = 0;
  };

  struct Piece {
    std::shared_ptr<const Stream> stream;
    uint64_t offset = 0;
    std::string bytes;
  };

  Status read(const std::shared_ptr<Stream>& stream, uint64_t offset, std::span<std::byte> out);
  Status fetch(const std::shared_ptr<Stream>& stream, const RangeRequest& order);
  static Result<RangeRequest> plan(const Stream& stream, uint64_t offset, uint64_t count);

  std::mutex mutex_;
  HttpClient client_;
  std::list<Piece> pieces_;  // The last used first.
  uint64_t kept_bytes_ = 0;
  Status given_up_;  // Once the server has failed us, no further read waits for it.
};

}  // namespace plumb
