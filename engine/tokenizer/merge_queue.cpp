#include "tokenizer/merge_queue.h"

#include <algorithm>
#include <functional>

namespace plumb {
namespace {

constexpr size_t long_piece = 1 << 14;
constexpr size_t most_buckets = 1 << 14;

MergeQueue::Entry entry_of(uint64_t key) {
  return {static_cast<uint32_t>(key >> 32), static_cast<uint32_t>(key)};
}

}  // namespace

void MergeQueue::start(size_t symbols, uint32_t ranks) {
  buckets_.clear();
  next_bucket_ = 0;
  bucket_shift_ = 0;
  if (symbols < long_piece) return;
  while (ranks >> bucket_shift_ >= most_buckets) ++bucket_shift_;
  buckets_.resize((ranks >> bucket_shift_) + 1);
}

void MergeQueue::push(Entry entry) {
  const uint64_t key = uint64_t{entry.rank} << 32 | entry.position;
  const size_t bucket = entry.rank >> bucket_shift_;
  if (bucket >= next_bucket_ && bucket < buckets_.size()) {
    buckets_[bucket].push_back(key);
  } else {
    heap_.push_back(key);
    std::ranges::push_heap(heap_, std::greater());
  }
}

std::optional<MergeQueue::Entry> MergeQueue::pop() {
  while (taken_ == sorted_.size() && next_bucket_ < buckets_.size()) {
    sorted_ = std::move(buckets_[next_bucket_++]);
    taken_ = 0;
    if (!std::ranges::is_sorted(sorted_)) std::ranges::sort(sorted_);
  }
  if (taken_ < sorted_.size() && (heap_.empty() || sorted_[taken_] < heap_.front())) {
    return entry_of(sorted_[taken_++]);
  }
  if (heap_.empty()) return std::nullopt;
  std::ranges::pop_heap(heap_, std::greater());
  const uint64_t key = heap_.back();
  heap_.pop_back();
  return entry_of(key);
}

}  // namespace plumb
