#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace plumb {

// A cryptographic hash, by the system's library.
class Digest {
 public:
  enum class Kind : uint8_t { sha1, sha256 };

  explicit Digest(Kind kind);
  ~Digest();

  void add(std::span<const std::byte> bytes);

  // Lower-case hexadecimal. Empty if the library failed, as it does where policy forbids SHA-1.
  std::string finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plumb
