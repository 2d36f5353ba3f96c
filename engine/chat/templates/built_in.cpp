#include "chat/templates/built_in.h"

#include "base/strings.h"

namespace plumb {

std::span<const BuiltInChatTemplate> built_in_chat_templates() {
  static constexpr BuiltInChatTemplate templates[] = {
#include "built_in_rows.inc"
  };
  return templates;
}

const BuiltInChatTemplate* find_built_in_chat_template(std::string_view name) {
  std::string wanted = lower_case(name);
  if (wanted == "deepseek3") wanted = "deepseek-r1";
  for (const BuiltInChatTemplate& candidate : built_in_chat_templates()) {
    if (candidate.name == wanted) return &candidate;
  }
  return nullptr;
}

}  // namespace plumb
