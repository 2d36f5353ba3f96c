#include "chat/tools/values.h"

#include <cctype>

#include "base/json_text.h"
#include "base/limits.h"
#include "base/strings.h"

namespace plumb {
namespace {

using JsonText = std::optional<std::string>;

JsonText if_valid(std::string text) {
  return parse_json(text, "").ok() ? JsonText(std::move(text)) : std::nullopt;
}

bool is_word_byte(char byte) {
  return std::isalnum(static_cast<uint8_t>(byte)) != 0 || byte == '-' || byte == '+' || byte == '.';
}

// What is between the quote at the cursor and its twin, still escaped.
std::optional<std::string_view> read_quoted(TextCursor& cursor) {
  const char quote = cursor.text[cursor.at++];
  bool is_escaped = false;
  const std::string_view body = cursor.take_while([&](char byte) {
    const bool belongs = is_escaped || byte != quote;
    is_escaped = !is_escaped && byte == '\\';
    return belongs;
  });
  if (cursor.rest().empty()) return std::nullopt;
  ++cursor.at;
  return body;
}

std::string json_of_python_string(std::string_view body) {
  std::string text = "\"";
  for (size_t i = 0; i < body.size(); ++i) {
    const char next = i + 1 < body.size() ? body[i + 1] : ' ';
    if (body[i] == '\\' && std::string_view("\"\\/bfnrtux'").find(next) != std::string_view::npos) {
      ++i;
      text += next == '\'' ? "'" : (next == 'x' ? "\\u00" : std::string{'\\', next});
    } else if (body[i] == '\\' || body[i] == '"' || static_cast<uint8_t>(body[i]) < ' ') {
      const std::string escaped = json_string(body.substr(i, 1));
      text.append(escaped, 1, escaped.size() - 2);
    } else if (body[i] != control_mark) {
      text += body[i];
    }
  }
  return text + '"';
}

class LiteralReader {
 public:
  LiteralReader(TextCursor& cursor, std::string_view gemma_quote)
      : cursor_(cursor), gemma_quote_(gemma_quote) {}

  bool read(size_t depth) {
    if (depth >= limits::json_depth) return false;
    if (cursor_.take("[")) return read_items('[', "]", depth);
    if (cursor_.take("{")) return read_items('{', "}", depth);
    if (sees_string()) return read_string();
    const std::string_view word = cursor_.take_while(is_word_byte);
    json += word == "None" ? "null" : lower_case(word);
    return !word.empty();
  }

  std::string json;

 private:
  bool sees_string() {
    return cursor_.sees(gemma_quote_) || cursor_.sees("\"") || cursor_.sees("'");
  }

  bool read_string() {
    if (!cursor_.take(gemma_quote_)) {
      const auto body = read_quoted(cursor_);
      if (body) json += json_of_python_string(*body);
      return body.has_value();
    }
    const size_t begin = cursor_.at;
    if (!cursor_.seek(gemma_quote_)) return false;
    json += json_string(cursor_.text.substr(begin, cursor_.at - begin));
    return cursor_.take(gemma_quote_);
  }

  bool read_key() {
    if (sees_string()) return read_string();
    const std::string_view key = trimmed(cursor_.take_while([](char byte) {
      return std::string_view(":,{}<\n\xFF").find(byte) == std::string_view::npos;
    }));
    json += json_string(key);
    return !key.empty();
  }

  bool read_items(char open, std::string_view close, size_t depth) {
    json += open;
    for (bool is_first = true; !cursor_.take(close); is_first = false) {
      if (!is_first && !cursor_.take(",")) return false;
      if (!is_first) json += ',';
      if (open == '{' && !(read_key() && cursor_.take(":"))) return false;
      if (open == '{') json += ':';
      if (!read(depth + 1)) return false;
    }
    json += close;
    return true;
  }

  TextCursor& cursor_;
  std::string_view gemma_quote_;
};

}  // namespace

// Finds where the value ends, and leaves the rest to the JSON parser.
JsonText read_json_value(TextCursor& cursor) {
  cursor.skip_space();
  const size_t begin = cursor.at;
  size_t depth = 0;
  for (bool is_open = true; is_open; is_open = depth != 0) {
    if (cursor.sees("\"")) {
      if (!read_quoted(cursor)) return std::nullopt;
    } else if (cursor.take("{") || cursor.take("[")) {
      ++depth;
    } else if (depth != 0 && (cursor.take("}") || cursor.take("]"))) {
      --depth;
    } else if (!(depth != 0 && (cursor.take(",") || cursor.take(":"))) &&
               cursor.take_while(is_word_byte).empty()) {
      return std::nullopt;
    }
  }
  return if_valid(unmarked(cursor.text.substr(begin, cursor.at - begin)));
}

JsonText read_literal(TextCursor& cursor, std::string_view gemma_quote) {
  LiteralReader reader(cursor, gemma_quote);
  return reader.read(1) ? if_valid(std::move(reader.json)) : std::nullopt;
}

std::string json_string(std::string_view text) { return to_json_text(unmarked(text)); }

}  // namespace plumb
