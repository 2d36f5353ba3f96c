#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace plumb {

// A JSON value whose accessors never throw: the wrong type reads as absent. It keeps the JSON
// library's heavy header out of every file but json_text.cpp.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;  // In written order.

  Json();
  Json(bool value);
  Json(int64_t value);
  Json(uint64_t value);
  template <std::signed_integral T>
  Json(T value) : Json(static_cast<int64_t>(value)) {}
  template <std::unsigned_integral T>
  Json(T value) : Json(static_cast<uint64_t>(value)) {}
  Json(double value);
  Json(const char* value);
  Json(std::string_view value);
  Json(std::string value);
  Json(Array value);
  Json(Object value);

  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  template <class Range>
  static Json list(const Range& values) {
    return Array(std::begin(values), std::end(values));
  }

  bool is_null() const;
  std::optional<bool> boolean() const;
  std::optional<int64_t> integer() const;
  std::optional<uint64_t> count() const;  // An integer that is not negative.
  std::optional<double> number() const;   // Integers too.
  std::optional<std::string_view> text() const;

  bool is_array() const;
  bool is_object() const;
  const Array& items() const;     // Empty unless this is an array.
  const Object& members() const;  // Empty unless this is an object.

  // The last member of that name, else null. Linear: walk members() of a large object instead.
  const Json& operator[](std::string_view key) const;

 private:
  std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, Array, Object> value_;
};

}  // namespace plumb
