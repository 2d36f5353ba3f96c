#pragma once

#include <span>

namespace plumb {

// The arguments of main() in UTF-8. They last as long as the process.
std::span<const char* const> utf8_arguments(int argc, char** argv);

}  // namespace plumb
