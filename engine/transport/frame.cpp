#include "transport/frame.h"

#include <algorithm>

#include "base/byte_source.h"
#include "base/finding_catalogue.h"
#include "base/hash.h"
#include "base/json_text.h"
#include "base/strings.h"
#include "transport/wire.h"

namespace plumb {
namespace {

constexpr uint16_t frame_magic = 0x4C50;  // "PL"

uint32_t checksum_of(const Frame& frame) {
  const uint64_t header =
      uint64_t{frame.session} << 16 | static_cast<uint64_t>(frame.kind) << 8 | (frame.more ? 1 : 0);
  return static_cast<uint32_t>(hash_bytes(bytes_of(frame.payload)) ^ header ^ header >> 32);
}

}  // namespace

std::string Frame::bytes() const {
  Frame copy = *this;
  uint16_t magic = frame_magic;
  uint32_t checksum = checksum_of(copy);
  Encoder out;
  out.bytes.reserve(header_bytes + payload.size());
  out(magic, copy.kind, copy.more, copy.session, checksum);
  out.bytes += payload;
  return std::move(out.bytes);
}

std::optional<Frame> Frame::parse(std::string_view bytes) {
  Frame frame;
  uint16_t magic = 0;
  uint32_t checksum = 0;
  Decoder in(bytes);
  in(magic, frame.kind, frame.more, frame.session, checksum);
  if (!in.sound() || magic != frame_magic || frame.kind > Kind::data) return std::nullopt;
  frame.payload = bytes.substr(header_bytes);
  if (frame.payload.size() > most_payload || checksum != checksum_of(frame)) return std::nullopt;
  return frame;
}

// It has to fit one frame.
std::string finding_to_wire(const Finding& finding) {
  constexpr size_t longest = Frame::most_payload / 4;
  const std::string evidence = to_json_text(finding.evidence);
  return to_wire(std::vector<std::string>{
      code_name(finding.code), shortened(finding.message, longest),
      evidence.size() <= longest ? evidence : "{}", shortened(finding.fix, longest)});
}

std::optional<Finding> finding_from_wire(std::string_view bytes) {
  const auto parts = from_wire<std::vector<std::string>>(bytes);
  if (!parts || parts->size() != 4 || (*parts)[1].empty()) return std::nullopt;
  const auto entry = std::ranges::find(
      explanations(), (*parts)[0], [](const Explanation& each) { return code_name(each.code); });
  const Result<Json> evidence = parse_json((*parts)[2], "");
  if (entry == explanations().end() || !evidence.ok()) return std::nullopt;
  return failure(entry->code, (*parts)[1], evidence->members(), (*parts)[3]);
}

}  // namespace plumb
