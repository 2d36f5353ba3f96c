#pragma once

namespace plumb {

// The path that means standard output to create_output(), on every system.
constexpr const char* standard_output = "/dev/fd/1";

}  // namespace plumb
