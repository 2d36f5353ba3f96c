#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/result.h"

namespace plumb {

// Standard input, line by line. While it lives, a terminal keeps what is typed ahead, unshown.
class LineInput {
 public:
  explicit LineInput(uint64_t longest_line);

  static bool is_terminal();

  // Without its line end; nothing after the last. Fails as soon as check_interrupt() does. What
  // is pasted into a terminal may come as one, with its line ends. A prompt has taken the
  // cursor to `column`.
  Result<std::optional<std::string>> next(size_t column = 0);

  bool has_more_at_once() const;  // As in the middle of a paste.

 private:
  Result<std::optional<std::string>> edit(size_t column);

  uint64_t longest_line_;
  std::shared_ptr<void> keys_;
  bool typed_before_;  // By the usual rules, under which Ctrl-D arrives as a zero.
  std::string read_;
  bool ended_ = false;
};

}  // namespace plumb
