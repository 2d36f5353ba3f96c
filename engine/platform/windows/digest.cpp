#include "platform/digest.h"

#include <fmt/format.h>

#include <vector>

#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <bcrypt.h>

namespace plumb {

struct Digest::State {
  BCRYPT_ALG_HANDLE algorithm = nullptr;
  BCRYPT_HASH_HANDLE hash = nullptr;
  ULONG result_bytes = 0;
  bool sound = false;
};

Digest::Digest(Kind kind) : state_(std::make_unique<State>()) {
  const wchar_t* name = kind == Kind::sha1 ? BCRYPT_SHA1_ALGORITHM : BCRYPT_SHA256_ALGORITHM;
  state_->result_bytes = kind == Kind::sha1 ? 20 : 32;
  state_->sound =
      ::BCryptOpenAlgorithmProvider(&state_->algorithm, name, nullptr, 0) == 0 &&
      ::BCryptCreateHash(state_->algorithm, &state_->hash, nullptr, 0, nullptr, 0, 0) == 0;
}

Digest::~Digest() {
  if (state_->hash != nullptr) ::BCryptDestroyHash(state_->hash);
  if (state_->algorithm != nullptr) ::BCryptCloseAlgorithmProvider(state_->algorithm, 0);
}

void Digest::add(std::span<const std::byte> bytes) {
  while (state_->sound && !bytes.empty()) {
    const DWORD count = win32::transfer_size(bytes.size());
    // It does not write to its input, but is declared as if it did.
    auto* input = reinterpret_cast<UCHAR*>(const_cast<std::byte*>(bytes.data()));
    state_->sound = ::BCryptHashData(state_->hash, input, count, 0) == 0;
    bytes = bytes.subspan(count);
  }
}

std::string Digest::finish() {
  std::vector<UCHAR> bytes(state_->result_bytes);
  if (!state_->sound ||
      ::BCryptFinishHash(state_->hash, bytes.data(), state_->result_bytes, 0) != 0)
    return {};
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace plumb
