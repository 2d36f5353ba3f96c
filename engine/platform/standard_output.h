#pragma once

namespace plumb {

// The path by which create_output() knows it, on every system.
constexpr const char* standard_output = "/dev/fd/1";

}  // namespace plumb
