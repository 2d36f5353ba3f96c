#include "platform/command_line.h"

namespace plumb {

std::span<const char* const> utf8_arguments(int argc, char** argv) {
  return {argv, static_cast<size_t>(argc)};
}

}  // namespace plumb
