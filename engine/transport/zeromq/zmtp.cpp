#include "transport/zeromq/zmtp.h"

#include <utility>

#include "transport/frame.h"

namespace plumb {
namespace {

constexpr size_t greeting_bytes = 64;
constexpr size_t signature_end_at = 9;
constexpr size_t major_version_at = 10;
constexpr size_t mechanism_at = 12;
constexpr size_t as_server_at = 32;

constexpr uint8_t more_flag = 1;
constexpr uint8_t long_flag = 2;
constexpr uint8_t command_flag = 4;
constexpr uint8_t sealed_command_flag = 2;

constexpr size_t longest_handshake_command = 1024;
// With room for what an emulated link adds.
constexpr size_t longest_zmtp_frame =
    Frame::header_bytes + Frame::most_payload + Curve::message_overhead + 32;
constexpr std::string_view null_ready_start = "\5READY";

std::string zmtp_metadata(bool is_server) {
  return std::string("\13Socket-Type\0\0\0\6", 16) + (is_server ? "ROUTER" : "DEALER");
}

std::string zmtp_header(uint8_t flags, uint64_t size) {
  const bool is_long = size > UINT8_MAX;
  std::string header(1, static_cast<char>(is_long ? flags | long_flag : flags));
  for (int shift = is_long ? 56 : 0; shift >= 0; shift -= 8) {
    header += static_cast<char>(size >> shift);
  }
  return header;
}

std::string zmtp_command(const std::string& body) {
  return zmtp_header(command_flag, body.size()) + body;
}

// Moves bytes until `part` has `size` at least, and returns whether it has.
bool fill_up(std::string& part, size_t size, std::string_view& bytes) {
  if (part.size() < size) {
    const std::string_view taken = bytes.substr(0, size - part.size());
    part += taken;
    bytes.remove_prefix(taken.size());
  }
  return part.size() >= size;
}

}  // namespace

ZmtpSession::ZmtpSession(bool is_server, const std::optional<CurveKeyPair>& key)
    : is_server_(is_server) {
  if (key) curve_.emplace(*key, is_server, zmtp_metadata(is_server));
}

std::string ZmtpSession::greeting() const {
  const std::string_view mechanism = curve_ ? "CURVE" : "NULL";
  std::string bytes(greeting_bytes, '\0');
  bytes[0] = '\xFF';
  bytes[signature_end_at] = '\x7F';
  bytes[major_version_at] = 3;
  bytes.replace(mechanism_at, mechanism.size(), mechanism);
  bytes[as_server_at] = curve_ && is_server_ ? 1 : 0;
  return bytes;
}

ZmtpSession::Received ZmtpSession::receive(std::string_view bytes) {
  Received received;
  while (!bytes.empty() && received.fault == Fault::none) {
    received.fault =
        stage_ == Stage::greeting ? take_greeting(bytes, received) : take_frame(bytes, received);
  }
  return received;
}

std::string ZmtpSession::encode(std::string_view frame) {
  const size_t size = frame.size() + (curve_ ? Curve::message_overhead : 0);
  std::string bytes = zmtp_header(0, size);
  bytes.reserve(bytes.size() + size);
  if (curve_) {
    curve_->append_sealed(frame, bytes);
  } else {
    bytes += frame;
  }
  return bytes;
}

ZmtpSession::Fault ZmtpSession::take_greeting(std::string_view& bytes, Received& received) {
  const bool is_first = greeting_.empty();
  const bool is_whole = fill_up(greeting_, greeting_bytes, bytes);
  if (greeting_[0] != '\xFF') return Fault::not_zmtp;
  if (is_server_ && is_first) received.answer += greeting();
  if (!is_whole) return Fault::none;
  if (greeting_[signature_end_at] != '\x7F' ||
      static_cast<uint8_t>(greeting_[major_version_at]) < 3) {
    return Fault::not_zmtp;
  }

  std::string mechanism = greeting_.substr(mechanism_at, as_server_at - mechanism_at);
  std::erase(mechanism, '\0');
  if (mechanism != "NULL" && mechanism != "CURVE") return Fault::not_zmtp;
  if (curve_ && mechanism == "NULL") return Fault::peer_has_no_key;
  if (!curve_ && mechanism == "CURVE") return Fault::peer_needs_key;

  stage_ = Stage::handshake;
  if (!curve_) {
    received.answer += zmtp_command(std::string(null_ready_start) + zmtp_metadata(is_server_));
  } else if (!is_server_) {
    received.answer += zmtp_command(curve_->hello());
  }
  return Fault::none;
}

ZmtpSession::Fault ZmtpSession::take_frame(std::string_view& bytes, Received& received) {
  fill_up(header_, 1, bytes);
  const auto flags = static_cast<uint8_t>(header_[0]);
  if (!fill_up(header_, (flags & long_flag) != 0 ? 9 : 2, bytes)) return Fault::none;
  uint64_t size = 0;
  for (size_t i = 1; i < header_.size(); ++i) size = size << 8 | static_cast<uint8_t>(header_[i]);
  if (size > (stage_ == Stage::open ? longest_zmtp_frame : longest_handshake_command)) {
    return Fault::broken;
  }
  body_.reserve(static_cast<size_t>(size));
  if (!fill_up(body_, static_cast<size_t>(size), bytes)) return Fault::none;
  header_.clear();
  std::string body = std::exchange(body_, {});
  if (stage_ == Stage::handshake) return take_handshake(body, received);
  return take_message(flags, std::move(body), received);
}

ZmtpSession::Fault ZmtpSession::take_handshake(std::string_view command, Received& received) {
  if (curve_) {
    const std::optional<std::string> answer = curve_->answer(command);
    if (!answer) return Fault::broken;
    if (!answer->empty()) received.answer += zmtp_command(*answer);
  } else if (!command.starts_with(null_ready_start)) {
    return Fault::not_zmtp;
  }
  if (!curve_ || curve_->established()) stage_ = Stage::open;
  return Fault::none;
}

ZmtpSession::Fault ZmtpSession::take_message(uint8_t flags, std::string body, Received& received) {
  bool is_command = (flags & command_flag) != 0;
  if (curve_) {
    const std::optional<uint8_t> sealed_flags = curve_->open(body);
    if (!sealed_flags) return Fault::broken;
    flags = *sealed_flags;
    is_command = (flags & sealed_command_flag) != 0;
  }
  if (is_command) return Fault::none;  // ZMTP 3.0 has none for these sockets.
  const bool more = (flags & more_flag) != 0;
  received.multipart |= more;
  if (!std::exchange(in_multipart_, more)) {
    received.frames.push_back(more ? std::string() : std::move(body));
  }
  return Fault::none;
}

}  // namespace plumb
