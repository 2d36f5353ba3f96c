#pragma once

#include <memory>
#include <string>

#include "base/result.h"

// What LineInput needs of a system. For use inside platform/ only.
namespace plumb {

bool input_is_terminal();

// While the result lives, the terminal hands keys over as they are typed, and shows none. Null if
// there is no terminal, or it edits long lines well enough itself.
std::shared_ptr<void> take_keys_as_typed();

size_t terminal_width();  // SIZE_MAX if it is not known.

// Also true at the end of the input.
bool input_arrives_within(int milliseconds);

// Appends what has arrived, if anything. False at the end of the input.
Result<bool> read_arrived_input(std::string& text);

Finding unreadable_input(std::string reason);

}  // namespace plumb
