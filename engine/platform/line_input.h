#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.h"

namespace plumb {

// Standard input, line by line.
class LineInput {
 public:
  explicit LineInput(uint64_t longest_line) : longest_line_(longest_line) {}

  static bool is_terminal();

  // Without its line end; nothing after the last. Fails as soon as check_interrupt() does. What
  // is pasted into a terminal may come as one, with its line ends.
  Result<std::optional<std::string>> next();

  bool has_more_at_once() const;  // As in the middle of a paste.

 private:
  Result<std::optional<std::string>> edit();

  uint64_t longest_line_;
  std::string read_;
  bool ended_ = false;
};

}  // namespace plumb
