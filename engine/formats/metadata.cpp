#include "formats/metadata.h"

#include <cstring>
#include <limits>

namespace plumb {
namespace {

struct ValueTypeFacts {
  std::string_view name;
  size_t bytes;
};

constexpr ValueTypeFacts value_types[] = {
    {"u8", 1},   {"i8", 1},     {"u16", 2},   {"i16", 2}, {"u32", 4}, {"i32", 4}, {"f32", 4},
    {"bool", 1}, {"string", 0}, {"array", 0}, {"u64", 8}, {"i64", 8}, {"f64", 8},
};

template <class T>
Value packed(ValueType type, bool is_array, std::span<const T> items) {
  return {type, is_array, {reinterpret_cast<const char*>(items.data()), items.size_bytes()}};
}

template <class T>
T item(const Value& value, size_t index) {
  T number{};
  std::memcpy(&number, value.numbers.data() + index * sizeof(T), sizeof(T));
  return number;
}

}  // namespace

std::optional<ValueType> value_type_from_id(uint32_t id) {
  if (id >= std::size(value_types)) return std::nullopt;
  return static_cast<ValueType>(id);
}

std::string_view value_type_name(ValueType type) {
  return value_types[static_cast<size_t>(type)].name;
}

size_t value_type_bytes(ValueType type) { return value_types[static_cast<size_t>(type)].bytes; }

Value Value::of(uint32_t value) { return packed<uint32_t>(ValueType::u32, false, {&value, 1}); }
Value Value::of(float value) { return packed<float>(ValueType::f32, false, {&value, 1}); }
Value Value::of(bool value) { return packed<bool>(ValueType::boolean, false, {&value, 1}); }
Value Value::of(std::string value) { return {ValueType::string, false, {}, {std::move(value)}}; }

Value Value::array_of(std::span<const int32_t> values) {
  return packed(ValueType::i32, true, values);
}

Value Value::array_of(std::span<const float> values) {
  return packed(ValueType::f32, true, values);
}

Value Value::array_of(std::vector<std::string> values) {
  return {ValueType::string, true, {}, std::move(values)};
}

size_t Value::size() const {
  const size_t width = value_type_bytes(type);
  return width == 0 ? strings.size() : numbers.size() / width;
}

std::optional<int64_t> Value::integer(size_t index) const {
  if (index >= size()) return std::nullopt;
  switch (type) {
    case ValueType::u8: return item<uint8_t>(*this, index);
    case ValueType::i8: return item<int8_t>(*this, index);
    case ValueType::u16: return item<uint16_t>(*this, index);
    case ValueType::i16: return item<int16_t>(*this, index);
    case ValueType::u32: return item<uint32_t>(*this, index);
    case ValueType::i32: return item<int32_t>(*this, index);
    case ValueType::i64: return item<int64_t>(*this, index);
    case ValueType::u64:
      if (item<uint64_t>(*this, index) > std::numeric_limits<int64_t>::max()) return std::nullopt;
      return item<int64_t>(*this, index);
    default: return std::nullopt;
  }
}

std::optional<double> Value::real(size_t index) const {
  if (index >= size()) return std::nullopt;
  if (type == ValueType::f32) return item<float>(*this, index);
  if (type == ValueType::f64) return item<double>(*this, index);
  if (type == ValueType::u64) return static_cast<double>(item<uint64_t>(*this, index));
  if (const auto whole = integer(index)) return static_cast<double>(*whole);
  return std::nullopt;
}

std::optional<bool> Value::boolean(size_t index) const {
  if (index >= size() || type != ValueType::boolean) return std::nullopt;
  return numbers[index] != 0;
}

std::optional<std::string_view> Value::text(size_t index) const {
  if (index >= strings.size()) return std::nullopt;
  return strings[index];
}

const Value* Metadata::find(std::string_view key) const {
  const auto found = index_.find(key);
  return found == index_.end() ? nullptr : &entries_[found->second].value;
}

void Metadata::set(std::string key, Value value) {
  const auto [place, is_new] = index_.emplace(key, entries_.size());
  if (is_new) {
    entries_.push_back({std::move(key), std::move(value)});
  } else {
    entries_[place->second].value = std::move(value);
  }
}

void Metadata::erase_if(const std::function<bool(const Entry&)>& unwanted) {
  std::erase_if(entries_, unwanted);
  index_.clear();
  for (size_t i = 0; i < entries_.size(); ++i) index_.emplace(entries_[i].key, i);
}

}  // namespace plumb
