#pragma once

#include <atomic>
#include <map>

#include "runtime/media.h"
#include "server/admission.h"
#include "server/api_request.h"

namespace plumb::server {

// Has the images and clips of requests encoded, one request at a time. Thread-safe.
class MediaQueue {
 public:
  // Turns `request.media` into `request.encoded_media`. Keep the place until the request has a
  // slot, so that memory holds the vectors of only one request beyond the slots.
  Result<Admission::Place> encode(ApiRequest& request, MediaEncoder& encoder,
                                  const HttpExchange& exchange);

  uint64_t encoded_parts() const { return encoded_parts_; }

 private:
  using Tiles = std::vector<std::shared_ptr<const Media>>;

  Tiles find(const std::string& key);
  void remember(const std::string& key, const Tiles& tiles);

  Admission turn_{1};
  std::atomic<uint64_t> waiting_bytes_ = 0;
  std::atomic<uint64_t> encoded_parts_ = 0;
  std::mutex mutex_;
  // By the hash of a client and a file. The slots own the vectors, so an entry takes no memory of
  // its own, and lasts as long as a cached prompt has use for it.
  std::map<std::string, std::vector<std::weak_ptr<const Media>>> known_;
};

}  // namespace plumb::server
