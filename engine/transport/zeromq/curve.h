#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "transport/cluster_key.h"

namespace plumb {

struct CurveKeyPair {
  using Key = std::array<uint8_t, 32>;

  static Result<CurveKeyPair> of(const ClusterKey& secret);

  Key public_key{};
  Key secret_key{};
};

// One end of a CurveZMQ connection (RFC 26), whose ends both have the cluster's key pair as their
// permanent one. The cryptography is libsodium's crypto_box.
class Curve {
 public:
  static constexpr size_t message_overhead = 33;

  Curve(const CurveKeyPair& cluster, bool is_server, std::string metadata);

  std::string hello();  // The client's first command.

  // The answer to a command of the handshake, or empty after the last. Nothing if it is wrong.
  std::optional<std::string> answer(std::string_view command);
  bool established() const { return step_ == Step::done; }

  // A MESSAGE command holds a byte of flags, then the payload. open() leaves only the payload.
  void append_sealed(std::string_view payload, std::string& out);
  std::optional<uint8_t> open(std::string& message);

 private:
  enum class Step : uint8_t { hello, welcome, initiate, ready, done };  // Which is awaited.

  std::optional<std::string> answer_hello(std::string_view command);
  std::optional<std::string> answer_welcome(std::string_view command);
  std::optional<std::string> answer_initiate(std::string_view command);
  std::optional<std::string> answer_ready(std::string_view command);
  std::string next_nonce();
  bool accept_nonce(std::string_view nonce);

  CurveKeyPair cluster_;
  bool is_server_;
  std::string metadata_;
  Step step_;
  CurveKeyPair transient_;
  CurveKeyPair::Key peer_transient_{};
  CurveKeyPair::Key session_key_{};
  std::string cookie_;
  uint64_t sent_nonce_ = 0;
  uint64_t peer_nonce_ = 0;
};

}  // namespace plumb
