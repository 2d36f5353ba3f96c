#include "chat/jinja/builtins.h"

namespace plumb::jinja {
namespace {

// Empty past the last.
std::string_view nth_parameter(std::string_view parameters, size_t index) {
  for (; index > 0; --index) {
    const size_t space = parameters.find(' ');
    if (space == std::string_view::npos) return {};
    parameters.remove_prefix(space + 1);
  }
  return parameters.substr(0, parameters.find(' '));
}

}  // namespace

Call::Call(const Value& subject, const Arguments& given, std::string_view parameters)
    : self(subject), arguments(given), parameters_(parameters) {
  spend(1);
  if (parameters == "*") return;
  const size_t count = given.positional.size();
  if (count > 0 && nth_parameter(parameters, count - 1).empty()) fail({"too many arguments"});
  for (const auto& [name, value] : given.named) {
    for (size_t index = count;; ++index) {
      const std::string_view parameter = nth_parameter(parameters, index);
      if (parameter.empty()) fail({"unexpected argument '", name.view(), "'"});
      if (parameter == name.view()) break;
    }
  }
}

const Value* Call::find(size_t index) const {
  if (index < arguments.positional.size()) return &arguments.positional[index];
  for (const auto& [name, value] : arguments.named) {
    if (name.view() == nth_parameter(parameters_, index)) return &value;
  }
  return nullptr;
}

const Value& Call::operator[](size_t index) const {
  const Value* value = find(index);
  if (value == nullptr) fail({"argument ", std::to_string(index + 1), " is missing"});
  return *value;
}

Value Call::or_none(size_t index) const {
  const Value* value = find(index);
  return value != nullptr ? *value : Value::none();
}

int64_t Call::whole_or(size_t index, int64_t absent) const {
  const Value value = or_none(index);
  return value.is(Kind::none) ? absent : value.whole();
}

bool Call::flag(size_t index) const { return or_none(index).truthy(); }

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_builtin(scalar_filters(), name);
  return filter != nullptr ? filter : find_builtin(sequence_filters(), name);
}

const Builtin& require_filter(std::string_view name) {
  const Builtin* filter = find_filter(name);
  if (filter == nullptr) fail({"the filter '", name, "' is not supported"});
  return *filter;
}

const Builtin& require_test(std::string_view name) {
  const Builtin* test = find_test(name);
  if (test == nullptr) fail({"the test '", name, "' is not supported"});
  return *test;
}

}  // namespace plumb::jinja
