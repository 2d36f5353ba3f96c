#include "chat/jinja/access.h"

#include "chat/jinja/builtins.h"
#include "chat/jinja/characters.h"
#include "chat/jinja/strings.h"

namespace plumb::jinja {
namespace {

std::optional<Value> entry_of(const Dict& dict, const Value& key) {
  const Value* found = dict.find(key);
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

std::optional<Value> character_of(const Text& text, int64_t index) {
  const size_t begin = character_offset(text.view(), index);
  if (begin == text.size()) return std::nullopt;
  if (index < 0 && begin == 0 && index < -count_characters(text.view())) return std::nullopt;
  return text.slice(begin, character_at(text.view(), begin).end);
}

std::optional<Value> find_item(const Value& value, const Value& key) {
  if (value.is(Kind::dict)) return entry_of(value.dict(), key);
  if (!key.is_whole()) return std::nullopt;
  if (value.is(Kind::string)) return character_of(value.text(), key.whole());
  if (!value.is_indexed()) return std::nullopt;
  const int64_t size = std::ssize(value.items());
  const int64_t index = key.whole() < 0 ? key.whole() + size : key.whole();
  if (index < 0 || index >= size) return std::nullopt;
  return value.items()[index];
}

Items slice_items(const Items& items, const Value& start, const Value& stop, int64_t step) {
  const int64_t size = std::ssize(items);
  const int64_t lowest = step < 0 ? -1 : 0;
  const int64_t highest = lowest + size;
  const auto bound = [&](const Value& index, int64_t absent) {
    if (index.is(Kind::none)) return absent;
    return std::clamp(index.whole() < 0 ? index.whole() + size : index.whole(), lowest, highest);
  };
  const int64_t first = bound(start, step < 0 ? highest : lowest);
  const int64_t last = bound(stop, step < 0 ? lowest : highest);
  step = std::clamp(step, -size - 1, size + 1);
  Items result;
  for (int64_t i = first; step < 0 ? i > last : i < last; i += step) result.push(items[i]);
  return result;
}

}  // namespace

std::optional<Value> find_attribute(const Value& value, const Value& name) {
  if (!name.is(Kind::string)) return std::nullopt;
  if (value.is(Kind::name_space)) return entry_of(value.attributes(), name);
  if (!value.is(Kind::object)) return find_method(value, name);
  if (!value.object().attribute) return std::nullopt;
  return value.object().attribute(name);
}

Value get_attribute(const Value& value, const Value& name) {
  if (value.is(Kind::undefined)) value.reject("something with attributes");
  if (std::optional<Value> attribute = find_attribute(value, name)) return *attribute;
  return find_item(value, name).value_or(Value::undefined(name));
}

Value get_item(const Value& value, const Value& key) {
  if (value.is(Kind::undefined)) value.reject("something with items");
  if (std::optional<Value> item = find_item(value, key)) return *item;
  return find_attribute(value, key).value_or(Value::undefined(key));
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = step.is(Kind::none) ? 1 : step.whole();
  if (stride == 0) fail({"the step of a slice is zero"});
  if (value.is_indexed()) return {slice_items(value.items(), start, stop, stride), value.kind()};
  if (!value.is(Kind::string)) value.reject("a string or list");
  if (stride != 1) return join(slice_items(collect(value), start, stop, stride), Text());
  const auto offset = [&](const Value& index, size_t absent) {
    return index.is(Kind::none) ? absent : character_offset(value.view(), index.whole());
  };
  return value.text().slice(offset(start, 0), offset(stop, value.view().size()));
}

}  // namespace plumb::jinja
