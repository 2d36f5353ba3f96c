#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace plumb {

// Reference-counted indices, of pages or of recurrent states. The lowest free one is taken first,
// so that memory which was never needed stays untouched, and a sequence's pages tend to be in
// order.
class SharedPool {
 public:
  uint32_t take() {
    while (lowest_free_ < references_.size() && references_[lowest_free_] != 0) ++lowest_free_;
    if (lowest_free_ == references_.size()) references_.push_back(0);
    references_[lowest_free_] = 1;
    return lowest_free_;
  }
  void retain(uint32_t index) { ++references_[index]; }
  void release(uint32_t index) {
    if (--references_[index] == 0) lowest_free_ = std::min(lowest_free_, index);
  }
  bool is_shared(uint32_t index) const { return references_[index] > 1; }

 private:
  std::vector<uint32_t> references_;
  uint32_t lowest_free_ = 0;  // None below it is free.
};

// A counted reference to an index, or to none. The pool must outlive it.
class PoolRef {
 public:
  PoolRef() = default;
  explicit PoolRef(SharedPool& pool) : pool_(&pool), index_(pool.take()) {}
  PoolRef(const PoolRef& other) : pool_(other.pool_), index_(other.index_) {
    if (pool_ != nullptr) pool_->retain(index_);
  }
  PoolRef& operator=(PoolRef other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(index_, other.index_);
    return *this;
  }
  ~PoolRef() {
    if (pool_ != nullptr) pool_->release(index_);
  }

  explicit operator bool() const { return pool_ != nullptr; }
  uint32_t index() const { return index_; }  // 0 for none.
  bool is_shared() const { return pool_ != nullptr && pool_->is_shared(index_); }

 private:
  SharedPool* pool_ = nullptr;
  uint32_t index_ = 0;
};

}  // namespace plumb
