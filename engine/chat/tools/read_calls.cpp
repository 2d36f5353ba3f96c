#include "chat/tools/read_calls.h"

#include "base/json_text.h"
#include "base/strings.h"
#include "chat/tools/values.h"

namespace plumb {
namespace {

class CallReader {
 public:
  CallReader(TextCursor& cursor, const CallSyntax& syntax, std::span<const Tool> tools,
             std::string_view recipient)
      : cursor_(cursor), syntax_(syntax), tools_(tools), recipient_(recipient) {}

  std::vector<ToolCall> read_all() {
    std::vector<ToolCall> calls;
    bool are_offered = true;
    if (!read(syntax_.open)) return {};
    do {
      call_ = {std::string(recipient_), "{}"};
      if ((!calls.empty() && !read(syntax_.between_calls)) || !read(syntax_.call)) return {};
      are_offered &= tool() != nullptr;
      calls.push_back(std::move(call_));
    } while (!syntax_.close.empty() && !cursor_.sees(next_literal(syntax_.close)));
    if (!read(syntax_.close) || !are_offered) return {};
    // Llama's calls have a separator, but no list around them.
    if (syntax_.is_bare()) cursor_.take(next_literal(syntax_.between_calls));
    return calls;
  }

 private:
  using Kind = PatternPart::Kind;
  using Parts = std::span<const PatternPart>;

  const Tool* tool() const {
    const auto found = std::ranges::find(tools_, call_.name, &Tool::name);
    return found == tools_.end() ? nullptr : &*found;
  }

  bool read(Parts pattern) {
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (!read_part(pattern, i)) return false;
    }
    return true;
  }

  bool read_part(Parts pattern, size_t index) {
    const Parts after = pattern.subspan(index + 1);
    switch (pattern[index].kind) {
      case Kind::literal: return cursor_.take(pattern[index].text);
      case Kind::space:
      case Kind::gap: return true;
      case Kind::name: return !(call_.name = read_name(next_literal(after) == ":")).empty();
      case Kind::id:
      case Kind::index: return !read_name().empty();
      case Kind::json: return set_arguments(read_json_value(cursor_));
      case Kind::object: return read_object();
      case Kind::pairs: return read_pairs(next_literal(after));
      case Kind::key: return read_key(next_literal(after).front(), index == 0);
      case Kind::value: return read_value(after, pattern.data() == syntax_.json_pair.data());
    }
    return false;
  }

  std::string_view read_name(bool ends_at_last_colon = false) {
    cursor_.skip_space();
    const size_t begin = cursor_.at;
    std::string_view name = cursor_.take_while(is_name_byte);
    if (ends_at_last_colon) name = name.substr(0, name.rfind(':'));
    cursor_.at = begin + name.size();
    return name;
  }

  bool set_arguments(const std::optional<std::string>& json) {
    call_.arguments = json.value_or("");
    return call_.arguments.starts_with('{');
  }

  // Some models put the arguments into a string, as the API does.
  static std::optional<std::string> unquoted(const std::string& json) {
    if (!json.starts_with('"')) return json;
    const std::string inner(parse_json(json, "")->text().value_or(""));
    return parse_json(inner, "").ok() ? std::optional(std::string(trimmed(inner))) : std::nullopt;
  }

  bool read_object() {
    const std::optional<std::string> object = read_json_value(cursor_);
    if (!object || !object->starts_with('{')) return false;
    bool has_arguments = !syntax_.is_bare();  // Without a marker, a name alone is just JSON.
    TextCursor members{*object, 1};
    do {
      const std::optional<std::string> key = read_json_value(members);
      members.take(":");
      const std::optional<std::string> value = read_json_value(members);
      if (!key || !value) return false;
      if (key == "\"name\"") call_.name = parse_json(*value, "")->text().value_or("");
      if (key == "\"arguments\"" || key == "\"parameters\"")
        has_arguments = set_arguments(unquoted(*value));
    } while (members.take(","));
    return has_arguments;
  }

  bool read_pairs(std::string_view end) {
    pairs_end_ = end;
    std::vector<std::pair<std::string, std::string>> members;
    while (!cursor_.sees(end)) {
      if (!members.empty() && !read(syntax_.between_pairs)) return false;
      const size_t begin = cursor_.at;
      if (syntax_.text_pair.empty() || !read(syntax_.text_pair)) {
        if (syntax_.json_pair.empty()) return false;
        cursor_.at = begin;
        if (!read(syntax_.json_pair)) return false;
      }
      std::erase_if(members, [&](const auto& earlier) { return earlier.first == key_; });
      members.emplace_back(key_, value_);
    }
    call_.arguments = "{";
    for (const auto& [key, value] : members)
      call_.arguments += (call_.arguments == "{" ? "" : ",") + json_string(key) + ':' + value;
    call_.arguments += '}';
    return true;
  }

  bool read_key(char end, bool may_have_quotes) {
    cursor_.skip_space();
    key_ = unmarked(
        trimmed(cursor_.take_while([&](char byte) { return byte != end && byte != '\n'; })));
    for (const std::string_view quote : {"\"", "<|\"|>"}) {
      if (may_have_quotes && key_.size() > 2 * quote.size() && key_.starts_with(quote) &&
          key_.ends_with(quote))
        key_ = key_.substr(quote.size(), key_.size() - 2 * quote.size());
    }
    return !key_.empty();
  }

  // A value may hold its own closing tag, if no other pair and no end of the call follows that.
  bool seek_end_of_value(std::string_view closer) {
    const std::string_view next_pair =
        next_literal(syntax_.between_pairs.empty() ? syntax_.text_pair : syntax_.between_pairs);
    for (; cursor_.seek(closer); ++cursor_.at) {
      TextCursor ahead{cursor_.text, cursor_.at + closer.size()};
      const bool ends = ahead.sees(next_pair) || ahead.sees(pairs_end_);
      cursor_.saw_end |= ahead.saw_end;
      if (ends) return true;
    }
    return false;
  }

  // Then the model has left out the value's closing tag.
  bool holds_another_pair(std::string_view value, const Tool& called) const {
    const std::string opener = "\n" + std::string(next_literal(syntax_.text_pair));
    const size_t at = value.find(opener);
    if (at == std::string_view::npos) return false;
    value.remove_prefix(at + opener.size());
    return names_parameter(called, value.substr(0, value.find_first_of("<>\xFF")));
  }

  bool read_value(Parts after, bool is_literal) {
    if (is_literal) {
      value_ = read_literal(cursor_, syntax_.gemma_quote).value_or("");
      return !value_.empty();
    }
    const size_t begin = cursor_.at;
    if (!seek_end_of_value(next_literal(after))) return false;
    std::string_view text = cursor_.text.substr(begin, cursor_.at - begin);
    if (after.front().kind == Kind::gap) {  // It stands on lines of its own.
      if (text.starts_with('\n')) text.remove_prefix(1);
      if (text.ends_with('\n')) text.remove_suffix(1);
    }
    const Tool* called = syntax_.json_pair.empty() ? tool() : nullptr;
    if (called != nullptr && !called->is_enforced && holds_another_pair(text, *called))
      return false;
    value_ = called != nullptr ? typed_value(*called, key_, text) : json_string(text);
    return true;
  }

  TextCursor& cursor_;
  const CallSyntax& syntax_;
  std::span<const Tool> tools_;
  std::string_view recipient_;
  ToolCall call_;
  std::string_view pairs_end_;
  std::string key_;
  std::string value_;
};

}  // namespace

std::vector<ToolCall> read_calls(TextCursor& cursor, const CallSyntax& syntax,
                                 std::span<const Tool> tools, std::string_view recipient) {
  std::vector<ToolCall> calls = CallReader(cursor, syntax, tools, recipient).read_all();
  // A value that is just within the limit on nesting is past it as a member.
  const auto is_valid = [](const ToolCall& call) { return parse_json(call.arguments, "").ok(); };
  if (!std::ranges::all_of(calls, is_valid)) calls.clear();
  return calls;
}

}  // namespace plumb
