#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transport/zeromq/curve.h"

namespace plumb {

// One end of a connection in ZeroMQ's wire protocol, ZMTP 3.0 (RFC 23), between a DEALER and a
// ROUTER. It takes bytes and gives bytes, and never holds more than one frame.
class ZmtpSession {
 public:
  enum class Stage : uint8_t { greeting, handshake, open };
  enum class Fault : uint8_t { none, not_zmtp, peer_has_no_key, peer_needs_key, broken };

  struct Received {
    std::string answer;  // To be sent, even after a fault.
    // A message of several parts is none of ours. It gives one empty frame, and is not kept.
    std::vector<std::string> frames;
    bool multipart = false;
    Fault fault = Fault::none;  // The session is of no use after one.
  };

  ZmtpSession(bool is_server, const std::optional<CurveKeyPair>& key);

  Stage stage() const { return stage_; }
  bool has_heard() const { return !greeting_.empty(); }

  // For a client to send first. A server answers with its own, so an idle connection gets nothing.
  std::string greeting() const;

  Received receive(std::string_view bytes);
  std::string encode(std::string_view frame);  // Requires the stage `open`.

 private:
  Fault take_greeting(std::string_view& bytes, Received& received);
  Fault take_frame(std::string_view& bytes, Received& received);
  Fault take_handshake(std::string_view command, Received& received);
  Fault take_message(uint8_t flags, std::string body, Received& received);

  bool is_server_;
  std::optional<Curve> curve_;
  Stage stage_ = Stage::greeting;
  std::string greeting_;  // These three are the peer's, as far as they have come.
  std::string header_;
  std::string body_;
  bool in_multipart_ = false;
};

}  // namespace plumb
