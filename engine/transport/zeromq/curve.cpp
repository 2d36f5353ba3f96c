#include "transport/zeromq/curve.h"

#include <sodium.h>

#include <algorithm>

namespace plumb {
namespace {

using CurveKey = CurveKeyPair::Key;

constexpr size_t curve_key_bytes = CurveKey().size();
constexpr size_t mac_bytes = crypto_box_MACBYTES;
constexpr size_t short_nonce_bytes = 8;
constexpr size_t long_nonce_bytes = 16;
constexpr size_t cookie_bytes = 96;
constexpr size_t vouch_bytes = long_nonce_bytes + mac_bytes + 2 * curve_key_bytes;
constexpr std::string_view hello_start{"\5HELLO\1\0", 8};  // With the version.
constexpr size_t hello_padding_bytes = 72;
constexpr size_t hello_zeros = 64;
constexpr std::string_view welcome_start = "\7WELCOME";
constexpr std::string_view initiate_start = "\10INITIATE";
constexpr std::string_view ready_start = "\5READY";
constexpr std::string_view message_start = "\7MESSAGE";

const uint8_t* octets(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}
uint8_t* writable_octets(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }
std::string key_bytes(const CurveKey& key) { return {key.begin(), key.end()}; }

CurveKey key_from(std::string_view bytes) {
  CurveKey key{};
  std::copy_n(octets(bytes), std::min(bytes.size(), key.size()), key.begin());
  return key;
}

// Fewer if there are no more.
std::string_view take_front(std::string_view& bytes, size_t count) {
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(front.size());
  return front;
}

std::string secret_noise(size_t count) {
  std::string bytes(count, '\0');
  randombytes_buf(bytes.data(), count);
  return bytes;
}

CurveKeyPair new_key_pair() {
  CurveKeyPair pair;
  crypto_box_keypair(pair.public_key.data(), pair.secret_key.data());
  return pair;
}

// Nothing for a weak public key, which would give a predictable shared key.
std::optional<CurveKey> shared_key(const CurveKey& theirs, const CurveKeyPair& ours) {
  CurveKey key{};
  if (crypto_box_beforenm(key.data(), theirs.data(), ours.secret_key.data()) != 0)
    return std::nullopt;
  return key;
}

std::array<uint8_t, crypto_box_NONCEBYTES> whole_nonce(std::string_view prefix,
                                                       std::string_view rest) {
  std::array<uint8_t, crypto_box_NONCEBYTES> nonce{};
  std::string(prefix).append(rest).copy(reinterpret_cast<char*>(nonce.data()), nonce.size());
  return nonce;
}

// The nonce without its prefix, then the box.
std::string boxed(std::string_view plain, std::string_view prefix, const std::string& nonce,
                  const CurveKey& key) {
  std::string box(mac_bytes + plain.size(), '\0');
  crypto_box_easy_afternm(writable_octets(box), octets(plain), plain.size(),
                          whole_nonce(prefix, nonce).data(), key.data());
  return nonce + box;
}

std::optional<std::string> unboxed(std::string_view box, std::string_view prefix,
                                   const std::optional<CurveKey>& key) {
  const auto nonce = whole_nonce(prefix, take_front(box, crypto_box_NONCEBYTES - prefix.size()));
  if (!key || box.size() < mac_bytes) return std::nullopt;
  std::string plain(box.size() - mac_bytes, '\0');
  if (crypto_box_open_easy_afternm(writable_octets(plain), octets(box), box.size(), nonce.data(),
                                   key->data()) != 0) {
    return std::nullopt;
  }
  return plain;
}

std::string_view message_prefix(bool from_server) {
  return from_server ? "CurveZMQMESSAGES" : "CurveZMQMESSAGEC";
}

}  // namespace

Result<CurveKeyPair> CurveKeyPair::of(const ClusterKey& secret) {
  CurveKeyPair pair{.secret_key = secret};
  if (sodium_init() < 0 || crypto_scalarmult_base(pair.public_key.data(), secret.data()) != 0) {
    return failure(Code::internal_error, "libsodium cannot be started");
  }
  return pair;
}

Curve::Curve(const CurveKeyPair& cluster, bool is_server, std::string metadata)
    : cluster_(cluster),
      is_server_(is_server),
      metadata_(std::move(metadata)),
      step_(is_server ? Step::hello : Step::welcome) {}

std::string Curve::hello() {
  transient_ = new_key_pair();
  return std::string(hello_start) + std::string(hello_padding_bytes, '\0') +
         key_bytes(transient_.public_key) +
         boxed(std::string(hello_zeros, '\0'), "CurveZMQHELLO---", next_nonce(),
               shared_key(cluster_.public_key, transient_).value());
}

std::optional<std::string> Curve::answer(std::string_view command) {
  const auto is = [&](Step step, std::string_view start) {
    return step_ == step && take_front(command, start.size()) == start;
  };
  if (is(Step::hello, hello_start)) return answer_hello(command);
  if (is(Step::welcome, welcome_start)) return answer_welcome(command);
  if (is(Step::initiate, initiate_start)) return answer_initiate(command);
  if (is(Step::ready, ready_start)) return answer_ready(command);
  return std::nullopt;
}

std::optional<std::string> Curve::answer_hello(std::string_view command) {
  take_front(command, hello_padding_bytes);
  peer_transient_ = key_from(take_front(command, curve_key_bytes));
  const std::optional<CurveKey> key = shared_key(peer_transient_, cluster_);
  if (!key || unboxed(command, "CurveZMQHELLO---", key) != std::string(hello_zeros, '\0') ||
      !accept_nonce(command)) {
    return std::nullopt;
  }
  transient_ = new_key_pair();
  // A client only returns the cookie. It need hold no state, since this end keeps that.
  cookie_ = secret_noise(cookie_bytes);
  step_ = Step::initiate;
  return std::string(welcome_start) + boxed(key_bytes(transient_.public_key) + cookie_, "WELCOME-",
                                            secret_noise(long_nonce_bytes), *key);
}

std::optional<std::string> Curve::answer_welcome(std::string_view command) {
  const auto plain = unboxed(command, "WELCOME-", shared_key(cluster_.public_key, transient_));
  if (!plain || plain->size() != curve_key_bytes + cookie_bytes) return std::nullopt;
  peer_transient_ = key_from(*plain);
  const std::optional<CurveKey> session = shared_key(peer_transient_, transient_);
  const std::optional<CurveKey> vouching = shared_key(peer_transient_, cluster_);
  if (!session || !vouching) return std::nullopt;
  session_key_ = *session;
  const std::string identity = key_bytes(cluster_.public_key);
  const std::string vouch = boxed(key_bytes(transient_.public_key) + identity, "VOUCH---",
                                  secret_noise(long_nonce_bytes), *vouching);
  step_ = Step::ready;
  return std::string(initiate_start) + plain->substr(curve_key_bytes) +
         boxed(identity + vouch + metadata_, "CurveZMQINITIATE", next_nonce(), session_key_);
}

// The vouch is opened with the cluster's public key, so only a holder of its secret key can have
// made it.
std::optional<std::string> Curve::answer_initiate(std::string_view command) {
  if (take_front(command, cookie_bytes) != cookie_) return std::nullopt;
  const std::optional<CurveKey> session = shared_key(peer_transient_, transient_);
  const auto plain = unboxed(command, "CurveZMQINITIATE", session);
  if (!session || !plain || !accept_nonce(command)) return std::nullopt;
  std::string_view rest = *plain;
  const std::string identity = key_bytes(cluster_.public_key);
  if (take_front(rest, curve_key_bytes) != identity ||
      unboxed(take_front(rest, vouch_bytes), "VOUCH---",
              shared_key(cluster_.public_key, transient_)) !=
          key_bytes(peer_transient_) + identity) {
    return std::nullopt;
  }
  session_key_ = *session;
  step_ = Step::done;
  return std::string(ready_start) +
         boxed(metadata_, "CurveZMQREADY---", next_nonce(), session_key_);
}

std::optional<std::string> Curve::answer_ready(std::string_view command) {
  if (!unboxed(command, "CurveZMQREADY---", session_key_) || !accept_nonce(command)) {
    return std::nullopt;
  }
  step_ = Step::done;
  return "";
}

void Curve::append_sealed(std::string_view payload, std::string& out) {
  const std::string nonce = next_nonce();
  out.append(message_start).append(nonce);
  const size_t box = out.size();
  out.append(mac_bytes + 1, '\0').append(payload);
  uint8_t* mac = writable_octets(out) + box;
  crypto_box_detached_afternm(mac + mac_bytes, mac, mac + mac_bytes, 1 + payload.size(),
                              whole_nonce(message_prefix(is_server_), nonce).data(),
                              session_key_.data());
}

std::optional<uint8_t> Curve::open(std::string& message) {
  if (message.size() < message_overhead || !message.starts_with(message_start)) return std::nullopt;
  const auto nonce = std::string_view(message).substr(message_start.size(), short_nonce_bytes);
  uint8_t* flags = writable_octets(message) + message_overhead - 1;
  if (crypto_box_open_detached_afternm(
          flags, flags, flags - mac_bytes, message.size() - message_overhead + 1,
          whole_nonce(message_prefix(!is_server_), nonce).data(), session_key_.data()) != 0 ||
      !accept_nonce(nonce)) {
    return std::nullopt;
  }
  const uint8_t result = *flags;
  message.erase(0, message_overhead);
  return result;
}

std::string Curve::next_nonce() {
  ++sent_nonce_;
  std::string nonce;
  for (int shift = 56; shift >= 0; shift -= 8) nonce += static_cast<char>(sent_nonce_ >> shift);
  return nonce;
}

// Each must be higher than the last, so that nothing can be replayed.
bool Curve::accept_nonce(std::string_view nonce) {
  uint64_t number = 0;
  for (const char byte : nonce.substr(0, short_nonce_bytes)) {
    number = number << 8 | static_cast<uint8_t>(byte);
  }
  if (number <= peer_nonce_) return false;
  peer_nonce_ = number;
  return true;
}

}  // namespace plumb
