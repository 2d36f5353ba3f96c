#pragma once

#include <string>

#include "base/result.h"

// The system calls behind LineInput. For use inside platform/ only.
namespace plumb {

bool input_is_terminal();

// Also true at the end of the input.
bool input_arrives_within(int milliseconds);

// Appends what has arrived, if anything. False at the end of the input.
Result<bool> read_arrived_input(std::string& text);

}  // namespace plumb
