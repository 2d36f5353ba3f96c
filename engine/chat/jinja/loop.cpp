#include "chat/jinja/loop.h"

namespace plumb::jinja {
namespace {

std::shared_ptr<Loop> running(const std::weak_ptr<Loop>& loop) {
  std::shared_ptr<Loop> alive = loop.lock();
  if (alive == nullptr) fail({"using `loop` after the end of its loop is not supported"});
  return alive;
}

}  // namespace

Loop::Loop(const Value& items, Condition condition, Recursion recursion, int64_t depth)
    : cursor_(items),
      condition_(std::move(condition)),
      recursion_(std::move(recursion)),
      depth_(depth) {}

std::optional<Value> Loop::next() {
  if (!has_item(started_)) return std::nullopt;
  return accepted_[started_++];
}

bool Loop::has_item(size_t index) {
  while (accepted_.size() <= index) {
    std::optional<Value> item = cursor_.next();
    if (!item) return false;
    if (condition_(*item)) accepted_.push(std::move(*item));
  }
  return true;
}

size_t Loop::length() {
  has_item(SIZE_MAX);
  return accepted_.size();
}

Value Loop::variable(const std::weak_ptr<Loop>& loop) {
  const auto call = [loop](const Arguments& arguments) {
    const std::shared_ptr<Loop> self = running(loop);
    if (!self->recursion_) fail({"the loop is not marked recursive"});
    if (arguments.positional.size() != 1) fail({"loop() takes one argument"});
    return self->recursion_(arguments.positional[0]);
  };
  return Object{"LoopContext", call, [loop](const Value& name) { return attribute(loop, name); }};
}

Value Loop::attribute(const std::weak_ptr<Loop>& loop, const Value& name) {
  if (name.view() == "cycle") {
    return Object{"method", [loop](const Arguments& given) { return running(loop)->cycle(given); }};
  }
  if (name.view() == "changed") {
    return Object{"method",
                  [loop](const Arguments& given) { return running(loop)->changed(given); }};
  }
  return running(loop)->position(name);
}

Value Loop::position(const Value& name) {
  const std::string_view word = name.view();
  if (word == "index0") return Value::count(started_ - 1);
  if (word == "index") return Value::count(started_);
  if (word == "first") return Value::boolean(started_ == 1);
  if (word == "last") return Value::boolean(!has_item(started_));
  if (word == "length") return Value::count(length());
  if (word == "revindex0") return Value::count(length() - started_);
  if (word == "revindex") return Value::count(length() - started_ + 1);
  if (word == "depth0") return Value::integer(depth_);
  if (word == "depth") return Value::integer(depth_ + 1);
  if (word == "previtem" && started_ > 1) return accepted_[started_ - 2];
  if (word == "nextitem" && has_item(started_)) return accepted_[started_];
  return Value::undefined(name);
}

Value Loop::changed(const Arguments& arguments) {
  const Value values = arguments.positional;
  return Value::boolean(!equal(std::exchange(last_changed_, values), values));
}

Value Loop::cycle(const Arguments& arguments) const {
  if (arguments.positional.empty()) fail({"there is nothing to cycle through"});
  return arguments.positional[(started_ - 1) % arguments.positional.size()];
}

}  // namespace plumb::jinja
