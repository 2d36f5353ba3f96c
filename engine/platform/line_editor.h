#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

// For use inside platform/ only.
namespace plumb {

// Edits lines on the terminal. For as long as it lives the terminal is in non-canonical mode
// without echo, because canonical mode cuts a line that is typed ahead at 4095 bytes.
class LineEditor {
 public:
  virtual ~LineEditor() = default;

  // The line without its line end, or nothing at the end of the input.
  virtual Result<std::optional<std::string>> read_line(std::string_view prompt) = 0;
  virtual bool has_buffered_keys() const = 0;
  virtual void add_to_history(std::string_view text) = 0;
};

// Null unless standard input and standard error are terminals, and on Windows, whose console has
// its own editor. At most one may exist at a time.
std::unique_ptr<LineEditor> open_line_editor(uint64_t longest_line);

Finding line_too_long(uint64_t longest_line);

}  // namespace plumb
