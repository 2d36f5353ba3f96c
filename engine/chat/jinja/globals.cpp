// The functions that every template can call.

#include "base/strings.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/printing.h"

namespace plumb::jinja {
namespace {

constexpr size_t refusal_bytes = 2000;

Value make_range(const Arguments& arguments) {
  const Value unused;
  const Call call(unused, arguments, "start stop step");
  const bool has_start = call.find(1) != nullptr;
  const int64_t stop = call[has_start ? 1 : 0].whole();
  const int64_t step = call.whole_or(2, 1);
  if (step == 0) fail({"the step of a range is zero"});
  Items items;
  for (int64_t i = has_start ? call[0].whole() : 0; step > 0 ? i < stop : i > stop;) {
    if (items.size() == limits::range_items) fail_limit("items in a range", limits::range_items);
    items.push(Value::integer(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return {std::move(items), Kind::range};
}

Value make_dict(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail({"too many arguments"});
  Dict dict;
  for (const Value& source : arguments.positional) {
    for (const Value& item : source.is(Kind::dict) ? source.dict().pairs() : collect(source)) {
      const Items pair = collect(item);
      if (pair.size() != 2) fail({"expected pairs of key and value"});
      dict.set(pair[0], pair[1]);
    }
  }
  for (const auto& [key, value] : arguments.named) dict.set(key, value);
  return dict;
}

Value make_namespace(Environment& environment, const Arguments& arguments) {
  const Value initial = make_dict(arguments);
  environment.charge.add(2 * sizeof(Dict));
  Dict& attributes = environment.namespaces.emplace_back();
  for (const auto& [key, value] : initial.dict()) set_namespace_attribute(attributes, key, value);
  return Value::name_space(attributes);
}

// A function that gives nothing the first time, and the separator after that.
Value make_joiner(const Arguments& arguments) {
  const Value unused;
  const Call call(unused, arguments, "sep");
  const Value separator = call.find(0) != nullptr ? call[0] : Value::string(", ");
  const auto next = [separator, used = false](const Arguments& /*none*/) mutable {
    return std::exchange(used, true) ? separator : Text();
  };
  return {Object{"Joiner", next}, separator};
}

Value raise_exception(const Arguments& arguments) {
  const Value unused;
  const Value message = to_str(Call(unused, arguments, "message")[0]);
  throw Error{.reason = Error::Reason::raised, .message = shortened(message.view(), refusal_bytes)};
}

std::string time_field(const std::string& directive, const std::tm& time) {
  // Python's time has microseconds, but no zone.
  if (directive == "%f") return "000000";
  if (directive == "%z" || directive == "%Z") return {};
  spend(16);
  char buffer[64];
  return {buffer, std::strftime(buffer, sizeof(buffer), directive.c_str(), &time)};
}

Value strftime_now(const std::tm& now, const Arguments& arguments) {
  const Value unused;
  const Call call(unused, arguments, "format");
  const Text& format = call[0].text();
  const std::string_view view = format.view();
  Text result;
  size_t done = 0;
  for (size_t at = 0; (at = view.find('%', done)) != std::string_view::npos;) {
    const size_t flags = view.substr(at + 1, 1).find_first_of("-_0^") == 0 ? 1 : 0;
    result.append(format, done, at);
    done = std::min(at + 2 + flags, view.size());
    result.append(time_field(std::string(view.substr(at, done - at)), now),
                  format.has_input({at, done}));
  }
  result.append(format, done, view.size());
  return result;
}

}  // namespace

Dict global_functions(Environment& environment) {
  Dict globals;
  const auto define = [&](std::string_view name, std::function<Value(const Arguments&)> call) {
    globals.set(Value::string(name), Object{"function", std::move(call)});
  };
  define("range", make_range);
  define("dict", make_dict);
  define("joiner", make_joiner);
  define("raise_exception", raise_exception);
  define("namespace", [&](const Arguments& given) { return make_namespace(environment, given); });
  define("strftime_now",
         [&](const Arguments& given) { return strftime_now(environment.now, given); });
  return globals;
}

void set_namespace_attribute(Dict& attributes, const Value& name, Value value) {
  if (name.is(Kind::string) && name.view().starts_with('_')) {
    fail({"a namespace may not hold '", name.view(), "', which starts with an underscore"});
  }
  attributes.set(name, std::move(value));
}

}  // namespace plumb::jinja
