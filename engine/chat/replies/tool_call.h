#pragma once

#include <string>

namespace plumb {

struct ToolCall {
  std::string name;
  std::string arguments;  // A JSON object.
  std::string id = {};
};

}  // namespace plumb
