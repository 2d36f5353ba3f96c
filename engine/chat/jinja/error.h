#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace plumb::jinja {

// Nearly every operation of the language can fail, and no template can catch a failure. So inside
// this folder it is an exception, which ChatTemplate turns into a finding.
struct Error {
  enum class Reason : uint8_t { invalid, limit, raised };

  Reason reason = Reason::invalid;
  std::string message;
  std::string construct;         // The tag, name or operator at fault.
  std::optional<size_t> offset;  // In the source.
};

using MessageParts = std::initializer_list<std::string_view>;

// The evaluator adds the place.
[[noreturn]] void fail(MessageParts message);
[[noreturn]] void fail_at(size_t offset, std::string_view construct, MessageParts message);
[[noreturn]] void fail_limit(std::string_view unit, uint64_t limit);

}  // namespace plumb::jinja
