#pragma once

#include <deque>

#include "runtime/weights.h"
#include "transport/chunk_cache.h"
#include "transport/mesh.h"

// A worker's share goes to it in chunks, which it asks for a few at a time and packs as they come,
// so neither side holds more than those. Chunks are cut at fixed rows of a tensor, so that a cache
// still has most of them after the shares have moved.
namespace plumb {

// Of the shards on `node`, one after another. `nodes` has the rank of each of `shares`.
std::vector<HeldRows> chunks_of(const Model& model, std::span<const Share> shares,
                                std::span<const size_t> nodes, size_t node);

// The root's side. Returns how many bytes of weights were sent, once every worker has loaded its
// shares.
Result<uint64_t> serve_weights(Mesh& mesh, const Model& model, std::span<const size_t> nodes,
                               std::span<const Share> shares, const Progress& progress);

// A worker's side. It becomes the source of the tensors of `model`, for a load_weights() of each of
// its shares in turn.
class WeightStream {
 public:
  // `cache` may be null.
  WeightStream(Mesh& mesh, Model& model, std::span<const Share> shares,
               std::span<const size_t> nodes, ChunkCache* cache);
  WeightStream(const WeightStream&) = delete;
  WeightStream& operator=(const WeightStream&) = delete;

  Status read(const TensorKey& key, uint64_t offset, std::span<std::byte> out);

  uint64_t bytes() const;
  uint64_t cached_bytes() const { return cached_bytes_; }

 private:
  struct Question {
    size_t chunk;
    bool only_key;
  };

  Status ask(Question question);
  Status ask_ahead();
  Status take_answer();

  Mesh& mesh_;
  ChunkCache* cache_;
  uint64_t window_bytes_;
  std::vector<HeldRows> chunks_;
  size_t current_ = 0;
  uint64_t used_ = 0;               // Of the current chunk.
  std::deque<std::string> window_;  // From the current chunk on; empty until it has come.
  uint64_t asked_bytes_ = 0;        // Of those in the window.
  std::deque<Question> open_questions_;
  uint64_t cached_bytes_ = 0;
};

}  // namespace plumb
