// The filters that work on one string or number.

#include <charconv>
#include <cmath>

#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/characters.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace plumb::jinja {
namespace {

Value keeping_markup(const Value& original, Text text) {
  return original.is_markup() ? Value::markup(std::move(text)) : Value(std::move(text));
}

Value filter_default(const Call& call) {
  if (!call.self.is(Kind::undefined) && (call.self.truthy() || !call.flag(1))) return call.self;
  return call.find(0) != nullptr ? call[0] : Text();
}

Value filter_trim(const Call& call) {
  return keeping_markup(call.self, strip(to_str(call.self).text(), call.or_none(0), Side::both));
}

template <Casing casing>
Value filter_case(const Call& call) {
  return keeping_markup(call.self, change_case(to_str(call.self).text(), casing));
}

Value filter_replace(const Call& call) {
  return replace(to_str(call.self).text(), to_str(call[0]).view(), to_str(call[1]).text(),
                 call.whole_or(2, -1));
}

// A string as it is, or that many spaces.
Text indentation(const Value& width) {
  if (width.is(Kind::string)) return width.text();
  return pad(Text(), width.whole(), Text(" "), Side::left);
}

Value filter_indent(const Call& call) {
  const Text margin = indentation(call.find(0) != nullptr ? call[0] : Value::integer(4));
  Text text(call.self.text());
  text.append("\n");
  const Items lines = split_lines(text, false);
  Text result;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append("\n");
    if (i == 0 ? call.flag(1) : lines[i].truthy() || call.flag(2)) result.append(margin);
    result.append(lines[i].text());
  }
  return result;
}

Value filter_center(const Call& call) {
  return pad(to_str(call.self).text(), call.whole_or(0, 80), Text(" "), Side::both);
}

Value filter_truncate(const Call& call) {
  const int64_t length = call.whole_or(0, 255);
  const Value ending = call.find(2) != nullptr ? call[2] : Value::string("...");
  const int64_t leeway = call.whole_or(3, 5);
  if (length < length_of(ending) || leeway < 0) fail({"the length to truncate to is too small"});
  if (length_of(call.self) - length <= leeway) return call.self;
  const std::string_view text = call.self.view();
  size_t end = character_offset(text, length - length_of(ending));
  if (!call.flag(1)) end = std::min(end, find_last(text.substr(0, end), " "));
  return add(call.self.text().slice(0, end), ending);
}

Value filter_wordcount(const Call& call) {
  const Value text = to_str(call.self);
  int64_t words = 0;
  bool in_word = false;
  for (size_t at = 0; at < text.view().size();) {
    const Character character = character_at(text.view(), at);
    const bool belongs = character.value == '_' || is_alphanumeric(character.value);
    words += int{belongs && !in_word};
    in_word = belongs;
    at = character.end;
  }
  return Value::integer(words);
}

Value filter_format(const Call& call) {
  const auto& [positional, named] = call.arguments;
  if (!positional.empty() && !named.empty()) fail({"format takes positions or names, not both"});
  return format_percent(to_str(call.self).text(),
                        named.empty() ? Value(positional, Kind::tuple) : Value(named));
}

Value filter_tojson(const Call& call) {
  JsonStyle style{.ensure_ascii = call.flag(0), .sort_keys = call.flag(3)};
  if (!call.or_none(1).is(Kind::none)) style.indent = indentation(call[1]);
  style.item_separator.append(style.indent ? "," : ", ");
  style.key_separator.append(": ");
  if (!call.or_none(2).is(Kind::none)) {
    const Items separators = collect(call[2]);
    if (separators.size() != 2) fail({"tojson takes two separators"});
    style.item_separator = Text(separators[0].text());
    style.key_separator = Text(separators[1].text());
  }
  return dump_json(call.self, style);
}

// The whole of a string as a number, with the spaces, plus sign and underscores that Python allows.
template <class Number, class... Base>
std::optional<Number> parse_number(const Value& string, Base... base) {
  const Text digits = replace(strip(string.text(), Value::none(), Side::both), "_", Text(), -1);
  spend_on_scan(digits.size());
  const char* begin = digits.view().data() + int{digits.view().starts_with('+')};
  const char* end = digits.view().data() + digits.size();
  Number number{};
  const auto [stop, error] = std::from_chars(begin, end, number, base...);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<double> real_of(const Value& value) {
  if (value.is(Kind::string)) return parse_number<double>(value);
  if (value.is_number() || value.is(Kind::undefined)) return value.number();
  return std::nullopt;
}

Value filter_float(const Call& call) {
  if (const std::optional<double> number = real_of(call.self)) return Value::real(*number);
  return call.find(0) != nullptr ? call[0] : Value::real(0);
}

Value filter_int(const Call& call) {
  if (call.self.is_whole()) return Value::integer(call.self.whole());
  const int64_t base = call.whole_or(1, 10);
  if (call.self.is(Kind::string) && base >= 2 && base <= 36) {
    const auto whole = parse_number<int64_t>(call.self, static_cast<int>(base));
    if (whole) return Value::integer(*whole);
  }
  const std::optional<double> number = real_of(call.self);
  if (number && std::isfinite(*number)) return Value::integer(truncate_real(*number));
  return call.find(0) != nullptr ? call[0] : Value::integer(0);
}

Value filter_round(const Call& call) {
  const int64_t places = call.whole_or(0, 0);
  const std::string_view method = call.find(1) != nullptr ? call[1].view() : "common";
  const double number = call.self.number();
  const double scale = std::pow(10.0, static_cast<double>(places));
  if (scale == 0) fail({"the precision is out of range"});
  if (method == "ceil") return Value::real(std::ceil(number * scale) / scale);
  if (method == "floor") return Value::real(std::floor(number * scale) / scale);
  if (method != "common") fail({"the method is not common, ceil or floor"});
  if (places < 0) fail({"rounding to tens or more is not supported"});
  if (call.self.is_whole()) return Value::integer(call.self.whole());
  // Through decimal digits, so that ties are judged on the exact value.
  return Value::real(real_of(Value::string(format_real(number, 'f', places))).value_or(number));
}

Value filter_abs(const Call& call) {
  if (std::signbit(call.self.number())) return negate(call.self);
  return call.self.is_whole() ? Value::integer(call.self.whole()) : call.self;
}

Value filter_attr(const Call& call) {
  return find_attribute(call.self, call[0]).value_or(Value::undefined(call[0]));
}

Value filter_escape(const Call& call) { return escape_html(to_str(call.self)); }

constexpr Builtin scalar_filter_table[] = {
    {"default", "default_value boolean", filter_default},
    {"d", "default_value boolean", filter_default},
    {"string", "", [](const Call& c) { return to_str(c.self); }},
    {"tojson", "ensure_ascii indent separators sort_keys", filter_tojson},
    {"trim", "chars", filter_trim},
    {"lower", "", filter_case<Casing::lower>},
    {"upper", "", filter_case<Casing::upper>},
    {"capitalize", "", filter_case<Casing::capitalized>},
    {"title", "", filter_case<Casing::jinja_title>},
    {"replace", "old new count", filter_replace},
    {"indent", "width first blank", filter_indent},
    {"center", "width", filter_center},
    {"truncate", "length killwords end leeway", filter_truncate},
    {"wordcount", "", filter_wordcount},
    {"format", "*", filter_format},
    {"safe", "", [](const Call& c) { return Value::markup(to_str(c.self)); }},
    {"escape", "", filter_escape},
    {"e", "", filter_escape},
    {"forceescape", "", [](const Call& c) { return escape_html(to_str(c.self).text()); }},
    {"int", "default base", filter_int},
    {"float", "default", filter_float},
    {"round", "precision method", filter_round},
    {"abs", "", filter_abs},
    {"attr", "name", filter_attr},
};

}  // namespace

std::span<const Builtin> scalar_filters() { return scalar_filter_table; }

}  // namespace plumb::jinja
