#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/finding.h"

namespace plumb {

// So that any two builds can tell each other that they differ, these never change: the frame's
// header, the first two kinds, the build at the start of a hello, and the form of a finding.
enum class Kind : uint8_t {
  hello,
  failed,
  // Handled by the Mesh itself; `beat` is the heartbeat.
  beat,
  bye,
  join,
  busy,
  // The root's commands, each answered by a reply.
  link,
  prepare_probe,
  measure_speed,
  measure_links,
  assign,
  run,
  measure_memory,
  reply,
  // While a command runs.
  ask,
  chunk,
  data,
};

// A piece of a message. Pieces are small, so that even on a slow link one arrives within the
// timeout.
struct Frame {
  static constexpr size_t header_bytes = 12;
  static constexpr size_t most_payload = 64 << 10;

  uint32_t session = 0;
  Kind kind = Kind::beat;
  bool more = false;  // Another piece follows.
  std::string_view payload;

  std::string bytes() const;

  // Nothing unless the magic, the kind, the size and the checksum are right.
  static std::optional<Frame> parse(std::string_view bytes);

  // Unchecked; `bytes` hold a header at least.
  static Kind kind_of(std::string_view bytes) { return static_cast<Kind>(bytes[2]); }
};

// The version, and a hash of the source that decides bits and messages.
std::string_view build_name();

std::string finding_to_wire(const Finding& finding);
std::optional<Finding> finding_from_wire(std::string_view bytes);

}  // namespace plumb
