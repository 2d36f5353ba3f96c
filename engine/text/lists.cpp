#include "text/lists.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "base/json_text.h"
#include "base/strings.h"

namespace plumb {

Result<std::vector<int64_t>> parse_integers(std::string_view text, std::string_view flag) {
  constexpr std::string_view separators = ", \t\r\n[]";
  if (const size_t end = text.find(']'); text.find('[', end) != std::string_view::npos) {
    return failure(Code::bad_usage, fmt::format("{} takes one list, not several", flag));
  }
  std::vector<int64_t> values;
  for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
    int64_t value = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    if (end != word.end()) {
      return failure(Code::bad_usage, fmt::format("{} takes a list of integers", flag),
                     {{"found", shortened(word, 40)}, {"index", values.size()}},
                     fmt::format("write it as {} 1,2,3", flag));
    }
    // What is too large to hold is out of range for the caller too.
    values.push_back(error == std::errc() ? value : std::numeric_limits<int64_t>::max());
    at = text.find_first_not_of(separators, at + word.size());
  }
  return values;
}

Result<Conversation> parse_conversation(const std::string& text, const std::string& origin) {
  const Json json = TRY(parse_json(text, origin));
  Conversation conversation{.messages = (json.is_array() ? json : json["messages"]).items()};
  const auto has_role = [](const Json& message) { return message["role"].text().has_value(); };
  if (conversation.messages.empty() || !std::ranges::all_of(conversation.messages, has_role)) {
    return failure(Code::bad_usage, "--messages takes a list of messages that each have a role",
                   {{"file", origin}}, R"(write it as [{"role": "user", "content": "Hello"}])");
  }
  for (const auto& [key, value] : json.members()) {
    if (key == "tools") {
      conversation.tools = value;
    } else if (key == "add_generation_prompt") {
      conversation.add_generation_prompt = value.boolean().value_or(true);
    } else if (key != "messages") {
      conversation.variables.emplace_back(key, value);
    }
  }
  return conversation;
}

}  // namespace plumb
