#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace plumb {

class LineEditor;

// Standard input, line by line. A terminal gets line editing and a history, and what is typed
// ahead is not echoed until next() reads it.
class LineInput {
 public:
  explicit LineInput(uint64_t longest_line);
  ~LineInput();

  static bool is_terminal();

  // The next line without its line end, or nothing at the end of the input. On a terminal, shows
  // `prompt` first, and returns all lines of a paste together. Fails once check_interrupt() does.
  Result<std::optional<std::string>> next(std::string_view prompt = "");

 private:
  Result<std::optional<std::string>> read_line(std::string_view prompt);
  bool paste_continues() const;

  uint64_t longest_line_;
  std::unique_ptr<LineEditor> editor_;
  std::string buffer_;  // Unused with an editor.
  bool ended_ = false;
};

}  // namespace plumb
