#pragma once

#include <ctime>
#include <list>
#include <span>

#include "chat/jinja/value.h"

namespace plumb::jinja {

// The arguments of a filter, test or method, each found by its position or by its name.
class Call {
 public:
  // `parameters` holds the names with spaces between, or "*" to take anything.
  Call(const Value& subject, const Arguments& given, std::string_view parameters);

  const Value* find(size_t index) const;
  const Value& operator[](size_t index) const;  // Fails if it was not given.
  Value or_none(size_t index) const;
  int64_t whole_or(size_t index, int64_t absent) const;  // Also for none.
  bool flag(size_t index) const;

  const Value& self;  // What stands left of the `|`, `is` or dot.
  const Arguments& arguments;

 private:
  std::string_view parameters_;
};

struct Builtin {
  std::string_view name;
  std::string_view parameters;
  Value (*function)(const Call& call);

  Value operator()(const Value& self, const Arguments& arguments) const {
    return function(Call(self, arguments, parameters));
  }
};

// Null if there is none of that name.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);

// These fail instead.
const Builtin& require_filter(std::string_view name);
const Builtin& require_test(std::string_view name);

std::span<const Builtin> scalar_filters();
std::span<const Builtin> sequence_filters();

// The method of a string, list or dict, bound to it.
std::optional<Value> find_method(const Value& self, const Value& name);

// What the global functions keep for the length of one rendering.
struct Environment {
  std::tm now{};
  std::list<Dict> namespaces;
  Charge charge;
};

Dict global_functions(Environment& environment);

// Fails for a name that transformers does not let a namespace hold.
void set_namespace_attribute(Dict& attributes, const Value& name, Value value);

}  // namespace plumb::jinja
