#include "base/json_text.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/limits.h"
#include "base/utf8.h"

namespace plumb {
namespace {

// Builds a Json from the library's parse events, and bounds the nesting.
class TreeBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(true); }
  bool start_array(size_t /*size*/) override { return open(false); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    open_.back().members.emplace_back(name, Json());
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::detail::exception& /*error*/) override {
    error_position = position;
    return false;
  }

  Json root;
  std::optional<size_t> error_position;  // Absent when the nesting stopped the parse.

 private:
  struct Level {
    bool is_object = false;
    Json::Array items;
    Json::Object members;
  };

  bool open(bool is_object) {
    open_.push_back({.is_object = is_object});
    return open_.size() <= limits::json_depth;
  }

  bool close() {
    Level level = std::move(open_.back());
    open_.pop_back();
    return level.is_object ? add(std::move(level.members)) : add(std::move(level.items));
  }

  bool add(Json value) {
    if (open_.empty()) {
      root = std::move(value);
    } else if (open_.back().is_object) {
      open_.back().members.back().second = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  std::vector<Level> open_;
};

// Every key and value but the first follows one of these characters, so an empty list counts as
// two.
uint64_t count_json_values(std::string_view text) {
  uint64_t count = 1;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (!in_string && (c == ',' || c == ':' || c == '[' || c == '{')) ++count;
  }
  return count;
}

// Two bytes of text become forty of memory, so the values are counted before any is built.
Status check_json_value_count(std::string_view text, std::string_view origin, JsonKind kind) {
  const uint64_t limit =
      kind == JsonKind::vocabulary ? limits::vocabulary_json_values : limits::json_values;
  const uint64_t values = text.size() < limit ? 0 : count_json_values(text);
  if (values <= limit) return {};
  return failure(Code::limit_exceeded, "the JSON holds more values than the limit",
                 {{"file", origin}, {"size", values}, {"limit", limit}});
}

// Python writes NaN and Infinity, which JSON lacks. They become a padded "{}", so that positions in
// findings stay true and no key that needs a number accepts them.
void blank_non_finite_numbers(std::string& text) {
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string) {
      if (text[i] == '\\') ++i;
      continue;
    }
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (text[i] == word[0] && text.compare(i, word.size(), word) == 0) {
        text.replace(i, word.size(), fmt::format("{:{}}", "{}", word.size()));
      }
    }
  }
}

nlohmann::json library_scalar(const Json& value) {
  if (const auto boolean = value.boolean()) return *boolean;
  if (const auto count = value.count()) return *count;
  if (const auto integer = value.integer()) return *integer;
  if (const auto number = value.number()) return *number;
  if (const auto text = value.text()) return *text;
  return nullptr;
}

// The library serializes only scalars. Its arrays and objects allocate as they are destroyed, which
// ends the process if memory has run out.
void append_json(const Json& value, std::string& out) {
  if (!value.is_array() && !value.is_object()) {
    out += library_scalar(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    return;
  }
  out += value.is_array() ? '[' : '{';
  std::string_view separator;
  for (const Json& item : value.items()) {
    out += std::exchange(separator, ",");
    append_json(item, out);
  }
  for (const auto& [key, item] : value.members()) {
    out += std::exchange(separator, ",");
    append_json(key, out);
    out += ':';
    append_json(item, out);
  }
  out += value.is_array() ? ']' : '}';
}

}  // namespace

Result<Json> parse_json(std::string_view text, std::string_view origin, JsonKind kind) {
  TRY(check_json_value_count(text, origin, kind));
  TreeBuilder builder;
  if (nlohmann::json::sax_parse(text, &builder)) return std::move(builder.root);
  if (!builder.error_position) {
    return failure(
        Code::limit_exceeded, "the JSON is nested too deeply",
        {{"file", origin}, {"depth_limit", limits::json_depth}, {"limit", limits::json_depth}});
  }
  if (*builder.error_position > text.size()) {
    return failure(Code::truncated_file, "the JSON stops before it is complete",
                   {{"file", origin}, {"json_bytes", text.size()}});
  }
  const std::string_view before = text.substr(0, *builder.error_position - 1);
  Finding invalid = failure(Code::bad_metadata, "the text is not valid JSON",
                            {{"file", origin},
                             {"line", std::count(before.begin(), before.end(), '\n') + 1},
                             {"offset", before.size()},
                             {"found", text.substr(before.size(), 24)}});
  // Zeros that follow valid JSON are damage to the file, which saving it again would not mend.
  const bool zeroed = before.size() > 1 && text.substr(before.size()).starts_with('\0');
  if (!zeroed) blame_encoding(invalid, text, before.size() + 1);
  return invalid;
}

Result<Json> read_json(const ByteSource& source, JsonKind kind) {
  const uint64_t limit =
      kind == JsonKind::vocabulary ? limits::vocabulary_json_bytes : limits::json_bytes;
  std::string text = decode_text_file(TRY(read_all(source, limit)));
  blank_non_finite_numbers(text);
  return parse_json(text, source.name(), kind);
}

std::string to_json_text(const Json& value) {
  std::string text;
  append_json(value, text);
  return text;
}

}  // namespace plumb
