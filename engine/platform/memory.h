#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "base/result.h"

namespace plumb {

// Zeroed, page-aligned memory that costs nothing until it is touched.
class Pages {
 public:
  // Dense blocks ask for huge pages, which stream markedly faster. Sparse ones would waste them.
  enum class Use : uint8_t { dense, sparse };

  static Result<Pages> allocate(uint64_t bytes, Use use = Use::dense);

  Pages() = default;
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  void map(size_t bytes, Use use);  // Stays empty if the system refuses.

  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

// What this process can still take without swapping, or being throttled or killed: free and
// reclaimable memory, within the limits of its control groups. Nothing if the system does not say.
std::optional<uint64_t> available_memory(const std::string& root = "");

// The most that this process has had resident.
uint64_t peak_memory();

}  // namespace plumb
