// Every form of new and delete, since a sanitizer would otherwise pair its own with ours.

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

#include "conformance/scenarios/faults/injection.h"

namespace {

using Alignment = std::align_val_t;
using Quietly = const std::nothrow_t&;

void* try_allocate(size_t bytes, Alignment alignment = Alignment{alignof(std::max_align_t)}) {
  if (plumb::harm_to(plumb::Call::allocate) != nullptr) return nullptr;
  void* block = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), sizeof(void*));
  return ::posix_memalign(&block, boundary, std::max<size_t>(bytes, 1)) == 0 ? block : nullptr;
}

void* or_throw(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter,readability-inconsistent-declaration-parameter-name)
void* operator new(size_t n) { return or_throw(try_allocate(n)); }
void* operator new[](size_t n) { return or_throw(try_allocate(n)); }
void* operator new(size_t n, Alignment a) { return or_throw(try_allocate(n, a)); }
void* operator new[](size_t n, Alignment a) { return or_throw(try_allocate(n, a)); }
void* operator new(size_t n, Quietly) noexcept { return try_allocate(n); }
void* operator new[](size_t n, Quietly) noexcept { return try_allocate(n); }
void* operator new(size_t n, Alignment a, Quietly) noexcept { return try_allocate(n, a); }
void* operator new[](size_t n, Alignment a, Quietly) noexcept { return try_allocate(n, a); }

void operator delete(void* block) noexcept { std::free(block); }
void operator delete[](void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
void operator delete[](void* block, size_t) noexcept { std::free(block); }
void operator delete(void* block, Alignment) noexcept { std::free(block); }
void operator delete[](void* block, Alignment) noexcept { std::free(block); }
void operator delete(void* block, size_t, Alignment) noexcept { std::free(block); }
void operator delete[](void* block, size_t, Alignment) noexcept { std::free(block); }
void operator delete(void* block, Quietly) noexcept { std::free(block); }
void operator delete[](void* block, Quietly) noexcept { std::free(block); }
void operator delete(void* block, Alignment, Quietly) noexcept { std::free(block); }
void operator delete[](void* block, Alignment, Quietly) noexcept { std::free(block); }
// NOLINTEND(readability-named-parameter,readability-inconsistent-declaration-parameter-name)
