// The methods of Python's str, list and dict.

#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/characters.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/strings.h"

namespace plumb::jinja {
namespace {

// The part of the string that the optional second and third arguments select.
Value window_of(const Call& call) {
  if (call.find(1) == nullptr) return call.self;
  return get_slice(call.self, call[1], call.or_none(2), Value::none());
}

bool has_affix(std::string_view text, std::string_view affix, Side side) {
  spend_on_copy(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value str_strip(const Call& call) {
  return strip(call.self.text(), call.or_none(0), side);
}

template <Side side>
Value str_split(const Call& call) {
  return split(call.self.text(), call.or_none(0), call.whole_or(1, -1), side);
}

template <Side side>
Value str_has_affix(const Call& call) {
  const Value window = window_of(call);
  const auto fits = [&](const Value& affix) {
    return has_affix(window.view(), affix.view(), side);
  };
  if (!call[0].is(Kind::tuple)) return Value::boolean(fits(call[0]));
  return Value::boolean(std::ranges::any_of(call[0].items(), fits));
}

template <Side side>
Value str_remove_affix(const Call& call) {
  const Text& text = call.self.text();
  const std::string_view affix = call[0].view();
  if (!has_affix(text.view(), affix, side)) return call.self;
  return side == Side::left ? text.slice(affix.size(), text.size())
                            : text.slice(0, text.size() - affix.size());
}

size_t find_from(Side side, std::string_view text, std::string_view part) {
  return side == Side::left ? find_first(text, part) : find_last(text, part);
}

template <Side side>
Value str_find(const Call& call) {
  const size_t found = find_from(side, window_of(call).view(), call[0].view());
  if (found == std::string_view::npos) return Value::integer(-1);
  const size_t start = character_offset(call.self.view(), call.whole_or(1, 0));
  return Value::integer(count_characters(call.self.view().substr(0, start + found)));
}

template <Side side>
Value str_index(const Call& call) {
  Value index = str_find<side>(call);
  if (index.whole() < 0) fail({"the substring was not found"});
  return index;
}

template <Side side>
Value str_partition(const Call& call) {
  const Text& text = call.self.text();
  if (call[0].view().empty()) fail({"the separator is empty"});
  size_t begin = find_from(side, text.view(), call[0].view());
  size_t end = begin + call[0].view().size();
  if (begin == std::string_view::npos) begin = end = side == Side::left ? text.size() : 0;
  Items parts;
  parts.push(text.slice(0, begin));
  parts.push(text.slice(begin, end));
  parts.push(text.slice(end, text.size()));
  return {std::move(parts), Kind::tuple};
}

Value str_count(const Call& call) {
  const Value window = window_of(call);
  if (call[0].view().empty()) return Value::integer(length_of(window) + 1);
  return Value::count(split(window.text(), call[0], -1, Side::left).size() - 1);
}

Value str_replace(const Call& call) {
  return replace(call.self.text(), call[0].view(), call[1].text(), call.whole_or(2, -1));
}

template <Casing casing>
Value str_change_case(const Call& call) {
  return change_case(call.self.text(), casing);
}

template <Casing casing>
Value str_is_in_case(const Call& call) {
  return Value::boolean(is_all_in_case(call.self.view(), casing));
}

template <bool (*wanted)(char32_t)>
Value str_is_all(const Call& call) {
  const std::string_view text = call.self.view();
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    if (!wanted(character.value)) return Value::boolean(false);
    at = character.end;
  }
  return Value::boolean(!text.empty());
}

template <Side side>
Value str_pad(const Call& call) {
  const Value fill = call.find(1) != nullptr ? call[1] : Value::string(" ");
  if (length_of(fill) != 1) fail({"the fill is not one character"});
  return pad(call.self.text(), call[0].whole(), fill.text(), side);
}

Value str_zfill(const Call& call) {
  const Text& text = call.self.text();
  const int sign = int{text.view().starts_with('-') || text.view().starts_with('+')};
  const int64_t width = std::max<int64_t>(call[0].whole(), 0) - sign;
  Text result = text.slice(0, sign);
  result.append(pad(text.slice(sign, text.size()), width, Text("0"), Side::left));
  return result;
}

constexpr Builtin string_methods[] = {
    {"strip", "chars", str_strip<Side::both>},
    {"lstrip", "chars", str_strip<Side::left>},
    {"rstrip", "chars", str_strip<Side::right>},
    {"split", "sep maxsplit", str_split<Side::left>},
    {"rsplit", "sep maxsplit", str_split<Side::right>},
    {"splitlines", "keepends",
     [](const Call& c) { return Value(split_lines(c.self.text(), c.flag(0))); }},
    {"startswith", "prefix start end", str_has_affix<Side::left>},
    {"endswith", "suffix start end", str_has_affix<Side::right>},
    {"removeprefix", "prefix", str_remove_affix<Side::left>},
    {"removesuffix", "suffix", str_remove_affix<Side::right>},
    {"find", "sub start end", str_find<Side::left>},
    {"rfind", "sub start end", str_find<Side::right>},
    {"index", "sub start end", str_index<Side::left>},
    {"rindex", "sub start end", str_index<Side::right>},
    {"partition", "sep", str_partition<Side::left>},
    {"rpartition", "sep", str_partition<Side::right>},
    {"count", "sub start end", str_count},
    {"replace", "old new count", str_replace},
    {"join", "iterable", [](const Call& c) { return Value(join(collect(c[0]), c.self.text())); }},
    {"format", "*", [](const Call& c) { return format_braces(c.self.text(), c.arguments); }},
    {"lower", "", str_change_case<Casing::lower>},
    {"upper", "", str_change_case<Casing::upper>},
    {"capitalize", "", str_change_case<Casing::capitalized>},
    {"title", "", str_change_case<Casing::title>},
    {"islower", "", str_is_in_case<Casing::lower>},
    {"isupper", "", str_is_in_case<Casing::upper>},
    {"isalpha", "", str_is_all<is_letter>},
    {"isalnum", "", str_is_all<is_alphanumeric>},
    {"isdigit", "", str_is_all<is_digit>},
    {"isdecimal", "", str_is_all<is_digit>},
    {"isnumeric", "", str_is_all<is_digit>},
    {"isspace", "", str_is_all<is_space>},
    {"ljust", "width fillchar", str_pad<Side::right>},
    {"rjust", "width fillchar", str_pad<Side::left>},
    {"center", "width fillchar", str_pad<Side::both>},
    {"zfill", "width", str_zfill},
};

Value list_index(const Call& call) {
  const Items& items = call.self.items();
  for (size_t i = 0; i < items.size(); ++i) {
    if (equal(items[i], call[0])) return Value::count(i);
  }
  fail({"the item is not in the list"});
}

Value list_count(const Call& call) {
  int64_t count = 0;
  for (const Value& item : call.self.items()) count += int{equal(item, call[0])};
  return Value::integer(count);
}

Value copy_of(const Call& call) { return call.self; }

Value dict_get(const Call& call) {
  const Value* found = call.self.dict().find(call[0]);
  return found != nullptr ? *found : call.or_none(1);
}

Value dict_values(const Call& call) {
  Items values;
  for (const Dict::Entry& entry : call.self.dict()) values.push(entry.value);
  return {std::move(values), Kind::dict_values};
}

// Those without a function would mutate their value. Jinja's sandbox makes them undefined.
constexpr Builtin list_methods[] = {
    {"index", "value", list_index},
    {"count", "value", list_count},
    {"copy", "", copy_of},
    {"append"},
    {"clear"},
    {"extend"},
    {"insert"},
    {"pop"},
    {"remove"},
    {"reverse"},
    {"sort"},
};

constexpr Builtin dict_methods[] = {
    {"get", "key default", dict_get},
    {"items", "", [](const Call& c) { return Value(c.self.dict().pairs(), Kind::dict_items); }},
    {"keys", "", [](const Call& c) { return Value(collect(c.self), Kind::dict_keys); }},
    {"values", "", dict_values},
    {"copy", "", copy_of},
    {"clear"},
    {"pop"},
    {"popitem"},
    {"setdefault"},
    {"update"},
};

std::span<const Builtin> methods_of(const Value& value) {
  if (value.is(Kind::string)) return string_methods;
  if (value.is(Kind::dict)) return dict_methods;
  if (value.is_indexed()) return list_methods;
  return {};
}

}  // namespace

std::optional<Value> find_method(const Value& self, const Value& name) {
  const Builtin* method = find_builtin(methods_of(self), name.view());
  if (method == nullptr) return std::nullopt;
  if (method->function == nullptr) return Value::undefined(name);
  const auto call = [method, self](const Arguments& given) { return (*method)(self, given); };
  return Value(Object{"method", call}, self);
}

}  // namespace plumb::jinja
