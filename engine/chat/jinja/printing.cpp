#include "chat/jinja/printing.h"

#include <charconv>
#include <cmath>

#include "chat/jinja/characters.h"
#include "chat/jinja/strings.h"

namespace plumb::jinja {
namespace {

// The shortest digits that read back as `value`, laid out as Python does.
std::string real_repr(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  spend(4);
  const double size = std::abs(value);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  char buffer[32];
  std::string digits(buffer, std::to_chars(buffer, std::end(buffer), value, format).ptr);
  if (fixed && digits.find('.') == std::string::npos) digits += ".0";
  return digits;
}

std::string hex_escape(char letter, char32_t value, int digits) {
  std::string escape = {'\\', letter};
  while (digits-- > 0) escape += "0123456789abcdef"[value >> (4 * digits) & 15];
  return escape;
}

// The escapes that Python and JSON share.
std::string short_escape(char32_t character, char quote) {
  if (character == '\\' || character == static_cast<char32_t>(quote)) {
    return {'\\', static_cast<char>(character)};
  }
  if (character == '\n') return "\\n";
  if (character == '\r') return "\\r";
  return character == '\t' ? "\\t" : "";
}

std::string python_escape(char32_t character, char quote) {
  std::string escape = short_escape(character, quote);
  if (!escape.empty() || character == not_a_character || is_printable(character)) return escape;
  if (character < 0x100) return hex_escape('x', character, 2);
  return character < 0x10000 ? hex_escape('u', character, 4) : hex_escape('U', character, 8);
}

std::string json_escape(char32_t character, bool ensure_ascii) {
  std::string escape = short_escape(character, '"');
  if (!escape.empty()) return escape;
  if (character == '\b') return "\\b";
  if (character == '\f') return "\\f";
  if (character >= ' ' && (character < 0x7F || !ensure_ascii)) return {};
  if (character == not_a_character) character = 0xFFFD;
  if (character < 0x10000) return hex_escape('u', character, 4);
  return hex_escape('u', 0xD800 + ((character - 0x10000) >> 10), 4) +
         hex_escape('u', 0xDC00 + (character & 0x3FF), 4);
}

void write_repr(Text& out, const Value& value);

void write_string_repr(Text& out, const Text& text) {
  const auto has = [&](char byte) { return text.view().find(byte) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  out.append(quote);
  append_rewritten(out, text, [&](char32_t next) { return python_escape(next, quote[0]); });
  out.append(quote);
}

void write_items_repr(Text& out, const Items& items, std::string_view open,
                      std::string_view close) {
  out.append(open);
  for (const Value& item : items) {
    if (&item != items.begin()) out.append(", ");
    write_repr(out, item);
  }
  out.append(close);
}

void write_dict_repr(Text& out, const Dict& dict) {
  out.append("{");
  for (const Dict::Entry& entry : dict) {
    if (&entry != dict.begin()) out.append(", ");
    write_repr(out, entry.key);
    out.append(": ");
    write_repr(out, entry.value);
  }
  out.append("}");
}

void write_repr(Text& out, const Value& value) {
  const RecursionGuard descent;  // A namespace may hold itself.
  if (const Text* digits = value.exact_digits()) return out.append(*digits);
  switch (value.kind()) {
    case Kind::undefined: return out.append("Undefined");
    case Kind::none: return out.append("None");
    case Kind::boolean: return out.append(value.truthy() ? "True" : "False");
    case Kind::integer: return out.append(std::to_string(value.whole()));
    case Kind::real: return out.append(real_repr(value.number()));
    case Kind::string: return write_string_repr(out, value.text());
    case Kind::list: return write_items_repr(out, value.items(), "[", "]");
    case Kind::tuple:
      return write_items_repr(out, value.items(), "(", value.items().size() == 1 ? ",)" : ")");
    case Kind::dict_keys:
    case Kind::dict_values:
    case Kind::dict_items:
      out.append(value.type_name());
      return write_items_repr(out, value.items(), "([", "])");
    case Kind::dict: return write_dict_repr(out, value.dict());
    case Kind::name_space:
      out.append("<Namespace ");
      write_dict_repr(out, value.attributes());
      return out.append(">");
    case Kind::range: fail({"printing a range is not supported"});
    case Kind::generator:
    case Kind::object:  // Python would give an address, which no model can depend on.
      out.append("<");
      out.append(value.type_name());
      return out.append(">");
  }
}

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    if (value.is(Kind::string)) return write_string(value.text());
    if (value.is(Kind::dict)) return write_object(value.dict());
    if (value.is(Kind::list) || value.is(Kind::tuple)) return write_array(value.items());
    write_scalar(value);
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is(Kind::none)) return out_.append("null");
    if (value.is(Kind::boolean)) return out_.append(value.truthy() ? "true" : "false");
    if (!value.is_number()) value.reject("something that JSON can hold");
    const double number = value.number();
    if (std::isnan(number)) return out_.append("NaN");
    if (std::isinf(number)) return out_.append(number < 0 ? "-Infinity" : "Infinity");
    write_repr(out_, value);
  }

  void write_string(const Text& text) {
    out_.append("\"");
    append_rewritten(out_, text, [&](char32_t c) { return json_escape(c, style_.ensure_ascii); });
    out_.append("\"");
  }

  void write_key(const Value& key) {
    if (key.is(Kind::string)) return write_string(key.text());
    out_.append("\"");
    write_scalar(key);
    out_.append("\"");
  }

  void write_array(const Items& items) {
    write_container("[", items, "]", [&](const Value& item) { write(item); });
  }

  void write_object(const Dict& dict) {
    Items pairs = dict.pairs();
    if (style_.sort_keys) pairs = sorted_by(pairs, pairs, false);
    write_container("{", pairs, "}", [&](const Value& pair) {
      write_key(pair.items()[0]);
      out_.append(style_.key_separator);
      write(pair.items()[1]);
    });
  }

  template <class WriteItem>
  void write_container(const char* open, const Items& items, const char* close,
                       WriteItem write_item) {
    out_.append(open);
    ++level_;
    for (const Value& item : items) {
      if (&item != items.begin()) out_.append(style_.item_separator);
      start_line();
      write_item(item);
    }
    --level_;
    if (!items.empty()) start_line();
    out_.append(close);
  }

  void start_line() {
    if (!style_.indent) return;
    out_.append("\n");
    out_.append_copies(*style_.indent, level_);
  }

  Text& out_;
  const JsonStyle& style_;
  int64_t level_ = 0;
};

}  // namespace

Value to_str(const Value& value) {
  if (value.is(Kind::string)) return value;
  return value.is(Kind::undefined) ? Value(Text()) : to_repr(value);
}

Value to_repr(const Value& value) {
  Text out;
  write_repr(out, value);
  return out;
}

Value dump_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(out, style).write(value);
  return out;
}

}  // namespace plumb::jinja
