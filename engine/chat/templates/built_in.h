#pragma once

#include <span>
#include <string_view>

namespace plumb {

struct BuiltInChatTemplate {
  std::string_view name;
  std::string_view source;
};

std::span<const BuiltInChatTemplate> built_in_chat_templates();

// In any case, and by distributed-llama's names too. Null if there is none.
const BuiltInChatTemplate* find_built_in_chat_template(std::string_view name);

}  // namespace plumb
