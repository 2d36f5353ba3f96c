#include "server/media/media_queue.h"

#include "platform/digest.h"
#include "server/media/media_parts.h"

namespace plumb::server {
namespace {

constexpr uint64_t most_waiting_file_bytes = 256 << 20;  // docs/vision.md states it.

class CountedBytes {
 public:
  CountedBytes(std::atomic<uint64_t>& total, uint64_t bytes) : total_(total), bytes_(bytes) {
    total_ += bytes_;
  }
  CountedBytes(const CountedBytes&) = delete;
  CountedBytes& operator=(const CountedBytes&) = delete;
  ~CountedBytes() { total_ -= bytes_; }

 private:
  std::atomic<uint64_t>& total_;
  uint64_t bytes_;
};

// Empty if the part is neither to be looked up nor kept. `client` is JSON, so it has a clear end.
Result<std::string> cache_key_of(const MediaPart& part, const ApiRequest& request) {
  if (!request.job.reuses_cache) return std::string();
  const std::string file = TRY(read_all(*part.source, part.source->size()));
  Digest digest(Digest::Kind::sha256);
  digest.add(bytes_of(request.client));
  digest.add(bytes_of(file));
  return digest.finish();
}

}  // namespace

MediaQueue::Tiles MediaQueue::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = known_.find(key);
  if (found == known_.end()) return {};
  Tiles tiles;
  tiles.reserve(found->second.size());
  for (const auto& tile : found->second) {
    if (!tiles.emplace_back(tile.lock())) return {};
  }
  return tiles;
}

void MediaQueue::remember(const std::string& key, const Tiles& tiles) {
  const std::lock_guard lock(mutex_);
  std::erase_if(known_, [](const auto& entry) { return entry.second.front().expired(); });
  if (!key.empty()) known_[key].assign(tiles.begin(), tiles.end());
}

Result<Admission::Place> MediaQueue::encode(ApiRequest& request, MediaEncoder& encoder,
                                            const HttpExchange& exchange) {
  const std::shared_ptr<const PromptMedia> media = std::move(request.media);
  uint64_t bytes = 0;
  for (const MediaPart& part : media->parts) bytes += part.source->size();
  const CountedBytes counted(waiting_bytes_, bytes);
  if (waiting_bytes_ > most_waiting_file_bytes)
    return failure(Code::server_unavailable, "too many images or clips wait to be encoded");

  const GoOn go_on = [&]() -> Status {
    if (exchange.client_has_left()) return client_disconnected();
    return {};
  };
  Admission::Place place;
  for (const MediaPart& part : media->parts) {
    const std::string key = TRY(cache_key_of(part, request));
    Tiles tiles = find(key);
    if (tiles.empty() && !place) {
      place = TRY(turn_.wait_to_enter(exchange));
      tiles = find(key);  // The request before it may have had the same file.
    }
    if (tiles.empty()) {
      Result<Tiles> encoded = encoder.encode(part, go_on);
      if (!encoded.ok()) return fault_of_part(encoded.finding(), part.param);
      tiles = encoded.take();
      remember(key, tiles);
      ++encoded_parts_;
    }
    for (auto& tile : tiles)
      request.encoded_media.push_back(
          {media->places[request.encoded_media.size()], std::move(tile)});
  }
  return place;
}

}  // namespace plumb::server
