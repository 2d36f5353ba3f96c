#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

// Messages as bytes. A struct takes part through `void fields(auto& io, Struct& s)`, which calls
// `io(s.a, s.b, ...)` and so serves both directions. Numbers are little-endian, and strings and
// vectors follow a 32-bit count, and a variant its index. What is decoded is well-formed, but its
// values are unchecked.
namespace plumb {

template <class T>
concept WireNumber = std::is_arithmetic_v<T> || std::is_enum_v<T>;

class Encoder {
 public:
  template <class... Fields>
  void operator()(Fields&&... values) {
    (put(values), ...);
  }

  std::string bytes;

 private:
  template <class T>
  void put(T& value) {
    if constexpr (WireNumber<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else {
      fields(*this, value);
    }
  }
  void put_count(size_t size) {
    auto count = static_cast<uint32_t>(size);
    put(count);
  }
  void put(std::string& text) {
    put_count(text.size());
    bytes += text;
  }
  template <class T>
  void put(std::vector<T>& items) {
    put_count(items.size());
    for (T item : items) put(item);
  }
  template <class T>
  void put(std::optional<T>& value) {
    bytes += value ? '\1' : '\0';
    if (value) put(*value);
  }
  template <class... Kinds>
  void put(std::variant<Kinds...>& value) {
    put_count(value.index());
    std::visit([this](auto& kind) { this->put(kind); }, value);
  }
};

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <class... Fields>
  void operator()(Fields&&... values) {
    (take(values), ...);
  }

  bool sound() const { return sound_; }
  bool finished() const { return sound_ && rest_.empty(); }

 private:
  std::string_view take_bytes(size_t count) {
    sound_ &= count <= rest_.size();
    const std::string_view taken = rest_.substr(0, sound_ ? count : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class T>
  void take(T& value) {
    if constexpr (WireNumber<T>) {
      take_bytes(sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
    } else {
      fields(*this, value);
    }
  }
  void take(bool& value) { value = take_bytes(1) == "\1"; }
  uint32_t take_count() {
    uint32_t count = 0;
    take(count);
    return count;
  }
  void take(std::string& text) { text = take_bytes(take_count()); }
  template <class T>
  void take(std::vector<T>& items) {
    items.clear();
    for (uint32_t count = take_count(); sound_ && count > 0; --count) {
      T item{};
      take(item);
      items.push_back(std::move(item));
    }
  }
  template <class T>
  void take(std::optional<T>& value) {
    value.reset();
    if (take_bytes(1) == "\1") take(value.emplace());
  }
  template <class... Kinds>
  void take(std::variant<Kinds...>& value) {
    const uint32_t index = take_count();
    sound_ &= index < sizeof...(Kinds);
    uint32_t next = 0;
    ((next++ == index ? take(value.template emplace<Kinds>()) : void()), ...);
  }

  std::string_view rest_;
  bool sound_ = true;
};

template <class T>
std::string to_wire(T value) {
  Encoder encoder;
  encoder(value);
  return std::move(encoder.bytes);
}

template <class T>
std::optional<T> from_wire(std::string_view bytes) {
  T value{};
  Decoder decoder(bytes);
  decoder(value);
  if (!decoder.finished()) return std::nullopt;
  return value;
}

}  // namespace plumb
