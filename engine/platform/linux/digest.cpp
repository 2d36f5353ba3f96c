#include "platform/digest.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>

namespace plumb {

struct Digest::State {
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context{EVP_MD_CTX_new(),
                                                                  EVP_MD_CTX_free};
  bool sound = false;
};

Digest::Digest(Kind kind) : state_(std::make_unique<State>()) {
  const EVP_MD* algorithm = kind == Kind::sha1 ? EVP_sha1() : EVP_sha256();
  state_->sound =
      state_->context && EVP_DigestInit_ex(state_->context.get(), algorithm, nullptr) == 1;
}

Digest::~Digest() = default;

void Digest::add(std::span<const std::byte> bytes) {
  state_->sound =
      state_->sound && EVP_DigestUpdate(state_->context.get(), bytes.data(), bytes.size()) == 1;
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  if (!state_->sound || EVP_DigestFinal_ex(state_->context.get(), bytes.data(), &size) != 1)
    return {};
  return fmt::format("{:02x}", fmt::join(std::span(bytes).first(size), ""));
}

}  // namespace plumb
