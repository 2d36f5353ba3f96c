#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

// Numbered as in GGUF.
enum class ValueType : uint8_t {
  u8 = 0,
  i8 = 1,
  u16 = 2,
  i16 = 3,
  u32 = 4,
  i32 = 5,
  f32 = 6,
  boolean = 7,
  string = 8,
  array = 9,  // As the type of an array's items. Nothing reads those, so they are not kept.
  u64 = 10,
  i64 = 11,
  f64 = 12,
};

std::optional<ValueType> value_type_from_id(uint32_t id);
std::string_view value_type_name(ValueType type);
size_t value_type_bytes(ValueType type);  // 0 for strings and arrays.

// A scalar or an array, exactly as stored. A scalar is item 0.
struct Value {
  ValueType type = ValueType::u8;
  bool is_array = false;
  std::string numbers;               // Packed little-endian items, unless type is string.
  std::vector<std::string> strings;  // Only if type is string.

  static Value of(uint32_t value);
  static Value of(float value);
  static Value of(bool value);
  static Value of(std::string value);
  static Value of(const char* value) { return of(std::string(value)); }
  static Value array_of(std::span<const int32_t> values);
  static Value array_of(std::span<const float> values);
  static Value array_of(std::vector<std::string> values);

  size_t size() const;

  // Nothing if the item is absent or of another kind. Any integer width will do.
  std::optional<int64_t> integer(size_t index = 0) const;
  std::optional<double> real(size_t index = 0) const;  // Integers too.
  std::optional<bool> boolean(size_t index = 0) const;
  std::optional<std::string_view> text(size_t index = 0) const;
};

// A file's keys, in the order in which they were written.
class Metadata {
 public:
  struct Entry {
    std::string key;
    Value value;
  };

  const Value* find(std::string_view key) const;
  void set(std::string key, Value value);  // Replaces an earlier value in its place.
  void erase_if(const std::function<bool(const Entry&)>& unwanted);
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> index_;
};

}  // namespace plumb
