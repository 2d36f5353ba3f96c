#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "chat/jinja/error.h"
#include "chat/jinja/text.h"

namespace plumb::jinja {

enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  // From here to `generator`, the value holds Items.
  list,
  tuple,
  range,
  dict_keys,
  dict_values,
  dict_items,
  generator,  // What `map` or `select` gives: always true, of no length, and read only once.
  dict,
  name_space,
  object,
};

class Items;
class Dict;
struct Object;

// A Python value. Those that own other values cannot change and are of bounded depth, so there are
// no cycles, and comparing or destroying one cannot exhaust the stack. Namespaces do change, and so
// belong to the rendering rather than to their values.
class Value {
 public:
  Value();  // Undefined.
  Value(Text text);
  Value(Dict dict);
  Value(Items items, Kind kind = Kind::list);
  Value(Object object, const Value& captured = {});

  static Value undefined(const Value& name);
  static Value none();
  static Value boolean(bool value);
  static Value integer(int64_t value);
  static Value count(uint64_t value);  // Past 2^63, a real that still prints exactly.
  static Value real(double value);
  static Value string(std::string_view text);
  static Value markup(const Value& string);  // What `safe` gives: it escapes what is added to it.
  static Value pair(Value first, Value second);
  static Value name_space(Dict& attributes);

  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_whole() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool is_indexed() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_markup() const { return markup_; }
  bool is_same(const Value& other) const;
  bool truthy() const;
  std::string_view type_name() const;

  // Each fails unless the value is of that type.
  int64_t whole() const;
  double number() const;
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  const Items& items() const;
  const Dict& dict() const;
  Dict& attributes() const;
  const Object& object() const;

  const Text* exact_digits() const;  // Of a count past 2^63.

  // Fails because something else was `wanted` here.
  [[noreturn]] void reject(std::string_view wanted) const;

 private:
  friend class Cursor;

  Value(Kind kind, int64_t bits);
  void contain(const Value& part);

  Kind kind_ = Kind::undefined;
  bool markup_ = false;
  uint16_t nesting_ = 0;
  int64_t bits_ = 0;
  std::shared_ptr<void> shared_;
};

class Items {
 public:
  void push(Value value);

  size_t size() const { return values_.size(); }
  bool empty() const { return values_.empty(); }
  const Value& operator[](size_t index) const { return values_[index]; }
  const Value* begin() const { return values_.data(); }
  const Value* end() const { return values_.data() + values_.size(); }

  Items reversed() const;

 private:
  friend class Cursor;

  Charge charge_;
  std::vector<Value> values_;
  size_t consumed_ = 0;  // Of a generator.
};

// Keeps its keys in the order in which they were first set.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  Dict();
  Dict(const Dict& other);
  Dict(Dict&& other) noexcept;
  ~Dict();

  void set(Value key, Value value);
  const Value* find(const Value& key) const;

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + entries_.size(); }

  Items pairs() const;

 private:
  std::optional<size_t> position(const Value& key) const;

  Charge charge_;
  std::vector<Entry> entries_;
  std::multimap<size_t, size_t> positions_by_hash_;  // Empty while a search of entries_ is faster.
};

struct Arguments {
  Items positional;
  Dict named;
};

// A function, macro, bound method or `loop`.
struct Object {
  std::string_view type_name;
  std::function<Value(const Arguments&)> call;
  std::function<Value(const Value& name)> attribute;  // May be empty.
};

// Python's iterator. Fails if the value is not iterable.
class Cursor {
 public:
  explicit Cursor(Value iterable);
  std::optional<Value> next();

 private:
  Value iterable_;
  size_t position_ = 0;
};

bool is_iterable(const Value& value);
Items collect(const Value& iterable);
int64_t length_of(const Value& value);

bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

// The items in the order of their keys. Equal ones keep their order.
Items sorted_by(const Items& items, const Items& keys, bool descending);

}  // namespace plumb::jinja
