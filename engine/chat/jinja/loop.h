#pragma once

#include "chat/jinja/value.h"

namespace plumb::jinja {

// The state of a `for`. As in Jinja, the loop's condition is evaluated lazily for each item, so it
// sees what the body has changed.
class Loop {
 public:
  using Condition = std::function<bool(const Value& item)>;
  using Recursion = std::function<Value(const Value& items)>;

  // `recursion` is empty unless the loop is recursive.
  Loop(const Value& items, Condition condition, Recursion recursion, int64_t depth);

  std::optional<Value> next();

  // The variable `loop`. It does not keep the loop alive, and fails if used after its end.
  static Value variable(const std::weak_ptr<Loop>& loop);

 private:
  static Value attribute(const std::weak_ptr<Loop>& loop, const Value& name);
  Value position(const Value& name);
  Value changed(const Arguments& arguments);
  Value cycle(const Arguments& arguments) const;
  bool has_item(size_t index);
  size_t length();

  Cursor cursor_;
  Condition condition_;
  Recursion recursion_;
  int64_t depth_;
  Items accepted_;
  size_t started_ = 0;
  Value last_changed_;
};

}  // namespace plumb::jinja
