#include "cluster/weight_stream.h"

#include <algorithm>

#include "cluster/messages.h"

namespace plumb {
namespace {

class StreamedTensor final : public ByteSource {
 public:
  StreamedTensor(WeightStream& stream, const TensorKey& key, uint64_t size)
      : stream_(stream), key_(key), size_(size) {}

  std::string name() const override { return "the root"; }
  uint64_t size() const override { return size_; }
  bool is_remote() const override { return true; }
  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    return stream_.read(key_, offset, out);
  }

 private:
  WeightStream& stream_;
  TensorKey key_;
  uint64_t size_;
};

struct Supply {
  std::vector<HeldRows> chunks;
  std::vector<uint8_t> answers;  // Requests for each chunk: at most two, for key and bytes.
};

}  // namespace

std::vector<HeldRows> chunks_of(const Model& model, std::span<const Share> shares,
                                std::span<const size_t> nodes, size_t node) {
  constexpr uint64_t chunk_bytes = 512 << 10;
  std::vector<HeldRows> chunks;
  for (size_t shard = 0; shard < shares.size(); ++shard) {
    if (nodes[shard] != node) continue;
    for (const HeldRows& held : held_rows(model, shares[shard])) {
      const uint64_t step = std::max<uint64_t>(1, chunk_bytes / held.tensor->row_bytes());
      for (uint64_t row = held.rows.begin; row < held.rows.end; row = chunks.back().rows.end) {
        chunks.push_back(
            {held.key, held.tensor, {row, std::min(round_up(row + 1, step), held.rows.end)}});
      }
    }
  }
  return chunks;
}

Result<uint64_t> serve_weights(Mesh& mesh, const Model& model, std::span<const size_t> nodes,
                               std::span<const Share> shares, const Progress& progress) {
  std::map<size_t, Supply> loading;
  uint64_t total = 0;
  for (const size_t node : nodes) {
    if (node == 0 || loading.contains(node)) continue;
    Supply& supply = loading[node];
    supply.chunks = chunks_of(model, shares, nodes, node);
    supply.answers.resize(supply.chunks.size());
    for (const HeldRows& chunk : supply.chunks) total += chunk.bytes();
  }
  uint64_t done = 0;
  uint64_t sent = 0;
  std::string bytes;
  while (!loading.empty()) {
    progress("sending weights", std::min(done, total - 1), total);
    const size_t worker = TRY(mesh.await_any());
    const Message message = TRY(mesh.receive(worker));
    if (message.kind == Kind::reply && loading.erase(worker) != 0) continue;
    const Ask ask = TRY(mesh.decode<Ask>(worker, message, Kind::ask));
    Supply& supply = loading[worker];
    if (ask.chunk >= supply.chunks.size() || ++supply.answers[ask.chunk] > 2) {
      return mesh.bad_message(worker, "it asked for weights outside its share, or too often");
    }
    const HeldRows& chunk = supply.chunks[ask.chunk];
    bytes.resize(chunk.bytes());
    TRY(chunk.tensor->read_rows(chunk.rows, std::as_writable_bytes(std::span(bytes))));
    if (supply.answers[ask.chunk] == 1) done += bytes.size();
    if (ask.only_key) {
      const ChunkKey key = key_of(bytes);
      bytes.assign(reinterpret_cast<const char*>(key.data()), sizeof(key));
    } else {
      sent += bytes.size();
    }
    TRY(mesh.send(worker, Kind::chunk, bytes));
  }
  progress("sending weights", total, total);
  return sent;
}

WeightStream::WeightStream(Mesh& mesh, Model& model, std::span<const Share> shares,
                           std::span<const size_t> nodes, ChunkCache* cache)
    : mesh_(mesh),
      cache_(cache),
      window_bytes_(stream_window_bytes(shares.size())),
      chunks_(chunks_of(model, shares, nodes, mesh.rank())) {
  for (auto& [key, tensor] : model.tensors) {
    tensor.source = std::make_shared<StreamedTensor>(*this, key, tensor.bytes());
  }
  if (cache_ != nullptr) cache_->start_job();
}

uint64_t WeightStream::bytes() const {
  uint64_t sum = 0;
  for (const HeldRows& chunk : chunks_) sum += chunk.bytes();
  return sum;
}

Status WeightStream::read(const TensorKey& key, uint64_t offset, std::span<std::byte> out) {
  while (!out.empty()) {
    if (current_ == chunks_.size() || chunks_[current_].key != key ||
        chunks_[current_].rows.begin * chunks_[current_].tensor->row_bytes() + used_ != offset) {
      return failure(Code::internal_error, "streamed weights were read out of order");
    }
    TRY(ask_ahead());
    while (window_.front().empty()) TRY(take_answer());
    const auto rest = bytes_of(window_.front()).subspan(used_);
    const size_t count = std::min(rest.size(), out.size());
    std::copy_n(rest.begin(), count, out.begin());
    out = out.subspan(count);
    offset += count;
    used_ += count;
    if (count < rest.size()) continue;
    asked_bytes_ -= used_;
    used_ = 0;
    window_.pop_front();
    ++current_;
  }
  return {};
}

Status WeightStream::ask(Question question) {
  open_questions_.push_back(question);
  return mesh_.send(0, Kind::ask, to_wire(Ask{question.chunk, question.only_key}));
}

Status WeightStream::ask_ahead() {
  constexpr size_t most_chunks = 256;
  while (current_ + window_.size() < chunks_.size() && asked_bytes_ < window_bytes_ &&
         window_.size() < most_chunks) {
    const size_t chunk = current_ + window_.size();
    TRY(ask({chunk, cache_ != nullptr}));
    window_.emplace_back();
    asked_bytes_ += chunks_[chunk].bytes();
  }
  return {};
}

Status WeightStream::take_answer() {
  const Question question = open_questions_.front();
  open_questions_.pop_front();
  const uint64_t size = chunks_[question.chunk].bytes();
  Message answer = TRY(mesh_.receive(0));
  if (answer.kind != Kind::chunk ||
      answer.payload.size() != (question.only_key ? sizeof(ChunkKey) : size)) {
    return mesh_.bad_message(0, "a chunk of weights is not the one that was asked for");
  }
  if (question.only_key) {
    ChunkKey key;
    std::memcpy(key.data(), answer.payload.data(), sizeof(key));
    std::optional<std::string> kept = cache_->find(key);
    if (!kept || kept->size() != size) return ask({question.chunk, false});
    answer.payload = std::move(*kept);
    cached_bytes_ += size;
  } else if (cache_ != nullptr) {
    cache_->keep(answer.payload);
  }
  window_[question.chunk - current_] = std::move(answer.payload);
  return {};
}

}  // namespace plumb
