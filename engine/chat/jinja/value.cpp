#include "chat/jinja/value.h"

#include <bit>
#include <iterator>
#include <numeric>

#include "chat/jinja/characters.h"

namespace plumb::jinja {
namespace {

constexpr size_t unindexed_entries = 8;
constexpr size_t allocation_overhead = 48;

template <class Content>
std::shared_ptr<void> share(Content content) {
  struct Box {
    Charge charge;
    Content content;
  };
  spend(2);
  const auto box =
      std::make_shared<Box>(Box{Charge(sizeof(Box) + allocation_overhead), std::move(content)});
  return {box, &box->content};
}

size_t hash_of(const Value& key) {
  if (key.is_number()) return std::hash<double>()(key.number());
  if (!key.is(Kind::string)) return 0;
  spend_on_scan(key.view().size());
  return std::hash<std::string_view>()(key.view());
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.size() == right.size() && std::ranges::all_of(left, [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.key);
           return other != nullptr && equal(entry.value, *other);
         });
}

}  // namespace

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(Kind kind, int64_t bits) : kind_(kind), bits_(bits) {}
Value::Value(Text text) : kind_(Kind::string), shared_(share(std::move(text))) {}

Value::Value(Dict dict) : kind_(Kind::dict) {
  spend(dict.size());
  for (const auto& [key, value] : dict) {
    contain(key);
    contain(value);
  }
  shared_ = share(std::move(dict));
}

Value::Value(Items items, Kind kind) : kind_(kind) {
  spend_on_scan(items.size());
  for (const Value& item : items) contain(item);
  shared_ = share(std::move(items));
}

Value::Value(Object object, const Value& captured) : kind_(Kind::object) {
  contain(captured);
  shared_ = share(std::move(object));
}

void Value::contain(const Value& part) {
  if (part.nesting_ == limits::value_nesting) {
    fail_limit("levels of nested values", limits::value_nesting);
  }
  nesting_ = std::max(nesting_, static_cast<uint16_t>(part.nesting_ + 1));
}

Value Value::undefined(const Value& name) {
  Value value;
  if (name.is(Kind::string)) value.shared_ = name.shared_;
  return value;
}

Value Value::none() { return {Kind::none, 0}; }
Value Value::boolean(bool value) { return {Kind::boolean, int64_t{value}}; }
Value Value::integer(int64_t value) { return {Kind::integer, value}; }
Value Value::real(double value) { return {Kind::real, std::bit_cast<int64_t>(value)}; }
Value Value::string(std::string_view text) { return Text(text); }

Value Value::count(uint64_t value) {
  if (value <= INT64_MAX) return integer(static_cast<int64_t>(value));
  Value wide = real(static_cast<double>(value));
  wide.shared_ = share(Text(std::to_string(value)));
  return wide;
}

Value Value::markup(const Value& string) {
  Value value = string;
  value.markup_ = true;
  return value;
}

Value Value::pair(Value first, Value second) {
  Items items;
  items.push(std::move(first));
  items.push(std::move(second));
  return {std::move(items), Kind::tuple};
}

Value Value::name_space(Dict& attributes) {
  Value value(Kind::name_space, 0);
  value.shared_ = {std::shared_ptr<void>(), &attributes};  // Points without owning.
  return value;
}

bool Value::is_same(const Value& other) const {
  return kind_ == other.kind_ && bits_ == other.bits_ && shared_ == other.shared_;
}

bool Value::truthy() const {
  switch (kind_) {
    case Kind::undefined:
    case Kind::none: return false;
    case Kind::boolean:
    case Kind::integer:
    case Kind::real: return number() != 0;
    case Kind::string: return !text().empty();
    case Kind::dict: return !dict().empty();
    case Kind::generator:
    case Kind::name_space:
    case Kind::object: return true;
    default: return !items().empty();
  }
}

std::string_view Value::type_name() const {
  static constexpr std::string_view names[] = {
      "Undefined",   "NoneType",   "bool",      "int",   "float",
      "str",         "list",       "tuple",     "range", "dict_keys",
      "dict_values", "dict_items", "generator", "dict",  "Namespace"};
  return is(Kind::object) ? object().type_name : names[static_cast<size_t>(kind_)];
}

void Value::reject(std::string_view wanted) const {
  if (is(Kind::undefined) && shared_ != nullptr) {
    fail({"'", static_cast<const Text*>(shared_.get())->view(), "' is undefined"});
  }
  fail({"expected ", wanted, ", but got ", type_name()});
}

int64_t Value::whole() const {
  if (!is_whole()) reject("an integer");
  return bits_;
}

double Value::number() const {
  if (!is_number()) reject("a number");
  return is_whole() ? static_cast<double>(bits_) : std::bit_cast<double>(bits_);
}

const Text& Value::text() const {
  if (!is(Kind::string)) reject("a string");
  return *static_cast<const Text*>(shared_.get());
}

const Items& Value::items() const {
  if (!has_items()) reject("a list");
  return *static_cast<const Items*>(shared_.get());
}

const Dict& Value::dict() const {
  if (!is(Kind::dict)) reject("a mapping");
  return *static_cast<const Dict*>(shared_.get());
}

Dict& Value::attributes() const {
  if (!is(Kind::name_space)) reject("a namespace");
  return *static_cast<Dict*>(shared_.get());
}

const Object& Value::object() const {
  if (!is(Kind::object)) reject("something to call");
  return *static_cast<const Object*>(shared_.get());
}

const Text* Value::exact_digits() const {
  return is(Kind::real) ? static_cast<const Text*>(shared_.get()) : nullptr;
}

void Items::push(Value value) {
  charge_.add(sizeof(Value));
  values_.push_back(std::move(value));
}

Items Items::reversed() const {
  Items result;
  for (size_t i = size(); i > 0; --i) result.push(values_[i - 1]);
  return result;
}

Dict::Dict() = default;
Dict::Dict(Dict&& other) noexcept = default;
Dict::~Dict() = default;

Dict::Dict(const Dict& other) {
  for (const auto& [key, value] : other) set(key, value);
}

std::optional<size_t> Dict::position(const Value& key) const {
  if (positions_by_hash_.empty()) {
    for (size_t i = 0; i < size(); ++i) {
      if (equal(entries_[i].key, key)) return i;
    }
    return std::nullopt;
  }
  for (auto [at, last] = positions_by_hash_.equal_range(hash_of(key)); at != last; ++at) {
    if (equal(entries_[at->second].key, key)) return at->second;
  }
  return std::nullopt;
}

const Value* Dict::find(const Value& key) const {
  const std::optional<size_t> found = position(key);
  return found ? &entries_[*found].value : nullptr;
}

void Dict::set(Value key, Value value) {
  if (key.is(Kind::list) || key.is(Kind::dict)) key.reject("a key that cannot change");
  if (const std::optional<size_t> found = position(key)) {
    entries_[*found].value = std::move(value);
    return;
  }
  charge_.add(sizeof(Entry) + allocation_overhead);
  entries_.push_back({std::move(key), std::move(value)});
  if (size() <= unindexed_entries) return;
  for (size_t i = positions_by_hash_.size(); i < size(); ++i) {
    spend(4);
    positions_by_hash_.emplace(hash_of(entries_[i].key), i);
  }
}

Items Dict::pairs() const {
  Items result;
  for (const auto& [key, value] : entries_) result.push(Value::pair(key, value));
  return result;
}

Cursor::Cursor(Value iterable) : iterable_(std::move(iterable)) {
  if (!is_iterable(iterable_)) iterable_.reject("something to loop over");
}

std::optional<Value> Cursor::next() {
  spend(1);
  if (iterable_.has_items()) {
    Items& items = *static_cast<Items*>(iterable_.shared_.get());
    size_t& position = iterable_.is(Kind::generator) ? items.consumed_ : position_;
    if (position < items.size()) return items[position++];
  } else if (iterable_.is(Kind::dict)) {
    if (position_ < iterable_.dict().size()) return iterable_.dict().begin()[position_++].key;
  } else if (iterable_.is(Kind::string) && position_ < iterable_.view().size()) {
    const Character character = character_at(iterable_.view(), position_);
    position_ = character.end;
    return iterable_.text().slice(character.begin, character.end);
  }
  return std::nullopt;
}

bool is_iterable(const Value& value) {
  return value.has_items() || value.is(Kind::string) || value.is(Kind::dict) ||
         value.is(Kind::undefined);
}

Items collect(const Value& iterable) {
  Items items;
  for (Cursor cursor(iterable); std::optional<Value> item = cursor.next();) {
    items.push(std::move(*item));
  }
  return items;
}

int64_t length_of(const Value& value) {
  if (value.is(Kind::undefined)) return 0;
  if (value.is(Kind::string)) return count_characters(value.view());
  if (value.is(Kind::dict)) return std::ssize(value.dict());
  if (!value.has_items() || value.is(Kind::generator)) value.reject("something with a length");
  return std::ssize(value.items());
}

bool equal(const Value& left, const Value& right) {
  spend(1);
  if (left.is_whole() && right.is_whole()) return left.whole() == right.whole();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.is_same(right)) return true;
  if (left.is(Kind::string)) {
    if (left.view().size() != right.view().size()) return false;
    spend_on_copy(left.view().size());
    return left.view() == right.view();
  }
  if (left.is(Kind::dict)) return equal_dicts(left.dict(), right.dict());
  return left.has_items() && !left.is(Kind::generator) &&
         std::ranges::equal(left.items(), right.items(), equal);
}

bool less(const Value& left, const Value& right) {
  spend(1);
  if (left.is_whole() && right.is_whole()) return left.whole() < right.whole();
  if (left.is_number()) return left.number() < right.number();
  if (left.is(Kind::string)) {
    spend_on_copy(left.view().size());
    return left.view() < right.view();
  }
  if (!left.is(Kind::list) && !left.is(Kind::tuple)) left.reject("something with an order");
  if (left.kind() != right.kind()) right.reject(left.type_name());
  const auto [ours, theirs] = std::ranges::mismatch(left.items(), right.items(), equal);
  if (theirs == right.items().end()) return false;
  return ours == left.items().end() || less(*ours, *theirs);
}

// A merge sort, which unlike std::sort stays in bounds when NaN breaks the order.
Items sorted_by(const Items& items, const Items& keys, bool descending) {
  const auto before = [&](size_t a, size_t b) {
    return descending ? less(keys[b], keys[a]) : less(keys[a], keys[b]);
  };
  const size_t count = items.size();
  std::vector<size_t> order(count);
  std::vector<size_t> merged(count);
  std::iota(order.begin(), order.end(), 0);
  for (size_t run = 1; run < count; run *= 2, order.swap(merged)) {
    const auto at = [&](size_t index) { return order.data() + std::min(index, count); };
    for (size_t i = 0; i < count; i += 2 * run) {
      std::merge(at(i), at(i + run), at(i + run), at(i + 2 * run), merged.data() + i, before);
    }
  }
  Items result;
  for (const size_t index : order) result.push(items[index]);
  return result;
}

}  // namespace plumb::jinja
