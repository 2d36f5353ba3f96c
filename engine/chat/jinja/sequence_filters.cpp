// The filters that work on the items of a list, mapping or string.

#include "base/strings.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace plumb::jinja {
namespace {

// What an `attribute` argument such as "function.name" or "calls.0" picks from each item. None
// picks the item itself.
Items pick(const Items& items, const Value& attribute, const Value& fallback = Value::none()) {
  Items path;
  if (attribute.is(Kind::string)) {
    for (const Value& part : split(attribute.text(), Value::string("."), -1, Side::left)) {
      const std::optional<uint64_t> index = parse_count(part.view());
      path.push(index ? Value::count(*index) : part);
    }
  } else if (!attribute.is(Kind::none)) {
    path.push(attribute);
  }
  Items picked;
  for (Value item : items) {
    for (const Value& key : path) {
      spend(1);
      item = get_item(item, key);
      if (item.is(Kind::undefined) && !fallback.is(Kind::none)) item = fallback;
    }
    picked.push(std::move(item));
  }
  return picked;
}

Items comparison_keys(const Items& items, const Value& attribute, bool case_sensitive) {
  Items keys;
  for (const Value& key : pick(items, attribute)) {
    const bool fold = !case_sensitive && key.is(Kind::string);
    keys.push(fold ? change_case(key.text(), Casing::lower) : key);
  }
  return keys;
}

// `map` and `select` take anything false, even none, for an empty list.
Items items_if_any(const Value& value) { return value.truthy() ? collect(value) : Items(); }

Arguments arguments_after(const Call& call, size_t skipped) {
  Arguments rest{.named = call.arguments.named};
  const Items& positional = call.arguments.positional;
  for (size_t i = skipped; i < positional.size(); ++i) rest.positional.push(positional[i]);
  return rest;
}

Value filter_map(const Call& call) {
  const RecursionGuard descent;  // It can be told to apply itself.
  const Items items = items_if_any(call.self);
  if (call.arguments.positional.empty()) {
    const Call named(call.self, call.arguments, "attribute default");
    return {pick(items, named[0], named.or_none(1)), Kind::generator};
  }
  const Arguments rest = arguments_after(call, 1);
  Items results;
  for (const Value& item : items) results.push(require_filter(call[0].view())(item, rest));
  return {std::move(results), Kind::generator};
}

Value keep_by_test(const Call& call, bool by_attribute, bool wanted) {
  const Items items = items_if_any(call.self);
  const Items subjects = pick(items, by_attribute ? call[0] : Value::none());
  const size_t test = by_attribute ? 1 : 0;
  const bool has_test = test < call.arguments.positional.size();
  const Arguments rest = arguments_after(call, test + 1);
  Items kept;
  for (size_t i = 0; i < items.size(); ++i) {
    const Value verdict =
        has_test ? require_test(call[test].view())(subjects[i], rest) : subjects[i];
    if (verdict.truthy() == wanted) kept.push(items[i]);
  }
  return {std::move(kept), Kind::generator};
}

Value filter_join(const Call& call) {
  Items strings;
  for (const Value& item : pick(collect(call.self), call.or_none(1))) strings.push(to_str(item));
  return join(strings, to_str(call.find(0) != nullptr ? call[0] : Value()).text());
}

Value filter_length(const Call& call) { return Value::integer(length_of(call.self)); }

Value filter_last(const Call& call) {
  if (length_of(call.self) == 0) return {};
  const bool indexed = call.self.is_indexed() || call.self.is(Kind::string);
  return get_item(indexed ? call.self : collect(call.self), Value::integer(-1));
}

Value filter_reverse(const Call& call) {
  Items items = collect(call.self).reversed();
  if (call.self.is(Kind::string)) return join(items, Text());
  return {std::move(items), call.self.is(Kind::generator) ? Kind::list : Kind::generator};
}

Value filter_items(const Call& call) {
  return {call.self.is(Kind::undefined) ? Items() : call.self.dict().pairs(), Kind::generator};
}

Value filter_sort(const Call& call) {
  Items attributes;
  if (call.or_none(2).is(Kind::string)) {
    attributes = split(call[2].text(), Value::string(","), -1, Side::left);
  } else {
    attributes.push(call.or_none(2));
  }
  Items items = collect(call.self);
  for (const Value& attribute : attributes.reversed()) {
    // In lists, keys that are equal need have no order.
    Items keys;
    for (const Value& key : comparison_keys(items, attribute, call.flag(1))) {
      keys.push(Value::pair(key, Value::none()));
    }
    items = sorted_by(items, keys, call.flag(0));
  }
  return items;
}

Value filter_dictsort(const Call& call) {
  const std::string_view by = call.find(1) != nullptr ? call[1].view() : "key";
  if (by != "key" && by != "value") fail({"dictsort sorts by key or by value"});
  const Items pairs = call.self.dict().pairs();
  const Items keys = comparison_keys(pairs, Value::integer(by == "key" ? 0 : 1), call.flag(0));
  return sorted_by(pairs, keys, call.flag(2));
}

Value filter_unique(const Call& call) {
  const Items items = collect(call.self);
  const Items keys = comparison_keys(items, call.or_none(1), call.flag(0));
  Dict seen;
  Items kept;
  for (size_t i = 0; i < items.size(); ++i) {
    seen.set(keys[i], Value());
    if (seen.size() > kept.size()) kept.push(items[i]);
  }
  return {std::move(kept), Kind::generator};
}

Value extreme_item(const Call& call, bool largest) {
  const Items items = collect(call.self);
  if (items.empty()) return {};
  const Items keys = comparison_keys(items, call.or_none(1), call.flag(0));
  size_t best = 0;
  for (size_t i = 1; i < items.size(); ++i) {
    if (largest ? less(keys[best], keys[i]) : less(keys[i], keys[best])) best = i;
  }
  return items[best];
}

Value filter_sum(const Call& call) {
  Value total = call.find(1) != nullptr ? call[1] : Value::integer(0);
  for (const Value& item : pick(collect(call.self), call.or_none(0))) total = add(total, item);
  return total;
}

Value filter_batch(const Call& call) {
  const int64_t size = call[0].whole();
  Items batches;
  Items batch;
  for (const Value& item : collect(call.self)) {
    if (std::ssize(batch) == size) batches.push(std::exchange(batch, {}));
    batch.push(item);
  }
  if (!batch.empty()) {
    while (!call.or_none(1).is(Kind::none) && std::ssize(batch) < size) batch.push(call[1]);
    batches.push(std::move(batch));
  }
  return {std::move(batches), Kind::generator};
}

constexpr Builtin sequence_filter_table[] = {
    {"length", "", filter_length},
    {"count", "", filter_length},
    {"list", "", [](const Call& c) { return Value(collect(c.self)); }},
    {"items", "", filter_items},
    {"join", "d attribute", filter_join},
    {"first", "", [](const Call& c) { return Cursor(c.self).next().value_or(Value()); }},
    {"last", "", filter_last},
    {"reverse", "", filter_reverse},
    {"map", "*", filter_map},
    {"select", "*", [](const Call& c) { return keep_by_test(c, false, true); }},
    {"reject", "*", [](const Call& c) { return keep_by_test(c, false, false); }},
    {"selectattr", "*", [](const Call& c) { return keep_by_test(c, true, true); }},
    {"rejectattr", "*", [](const Call& c) { return keep_by_test(c, true, false); }},
    {"sort", "reverse case_sensitive attribute", filter_sort},
    {"dictsort", "case_sensitive by reverse", filter_dictsort},
    {"unique", "case_sensitive attribute", filter_unique},
    {"min", "case_sensitive attribute", [](const Call& c) { return extreme_item(c, false); }},
    {"max", "case_sensitive attribute", [](const Call& c) { return extreme_item(c, true); }},
    {"sum", "attribute start", filter_sum},
    {"batch", "linecount fill_with", filter_batch},
};

}  // namespace

std::span<const Builtin> sequence_filters() { return sequence_filter_table; }

}  // namespace plumb::jinja
