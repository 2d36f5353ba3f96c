#include "platform/line_editor.h"

namespace plumb {

// ReadConsoleW edits the line and keeps a history.
std::unique_ptr<LineEditor> open_line_editor(uint64_t /*longest_line*/) { return nullptr; }

}  // namespace plumb
