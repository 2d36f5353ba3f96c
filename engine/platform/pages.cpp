#include <utility>

#include "platform/memory.h"

namespace plumb {

Result<Pages> Pages::allocate(uint64_t bytes, Use use) {
  Pages pages;
  if (bytes == 0) return pages;
  // No object can be larger, and a 32-bit size_t would silently ask for less.
  if (bytes <= PTRDIFF_MAX) pages.map(static_cast<size_t>(bytes), use);
  if (pages.data_ != nullptr) return pages;
  return failure(Code::insufficient_memory, "the system refused to give more memory",
                 {{"needed_bytes", bytes}});
}

Pages::Pages(Pages&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

}  // namespace plumb
