// Jinja's tests, as in `x is defined`.

#include "chat/jinja/builtins.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace plumb::jinja {
namespace {

template <Kind... kinds>
Value is_of_kind(const Call& call) {
  return Value::boolean((call.self.is(kinds) || ...));
}

template <char... spelling>
Value compares(const Call& call) {
  static constexpr char text[] = {spelling..., '\0'};
  return find_operator(text)(call.self, call[0]);
}

template <bool truth>
Value is_exactly(const Call& call) {
  return Value::boolean(call.self.is_same(Value::boolean(truth)));
}

template <Casing casing>
Value is_in_case(const Call& call) {
  return Value::boolean(is_all_in_case(to_str(call.self).view(), casing));
}

Value leaves_remainder(const Value& value, const Value& divisor, int64_t remainder) {
  return Value::boolean(equal(modulo(value, divisor), Value::integer(remainder)));
}

// Jinja's Undefined has every operator, so it passes for a sequence and for something to call.
constexpr Builtin predicates[] = {
    {"defined", "", [](const Call& c) { return Value::boolean(!c.self.is(Kind::undefined)); }},
    {"undefined", "", is_of_kind<Kind::undefined>},
    {"none", "", is_of_kind<Kind::none>},
    {"string", "", is_of_kind<Kind::string>},
    {"mapping", "", is_of_kind<Kind::dict>},
    {"boolean", "", is_of_kind<Kind::boolean>},
    {"integer", "", is_of_kind<Kind::integer>},
    {"float", "", is_of_kind<Kind::real>},
    {"number", "", is_of_kind<Kind::boolean, Kind::integer, Kind::real>},
    {"callable", "", is_of_kind<Kind::object, Kind::undefined>},
    {"sequence", "",
     is_of_kind<Kind::string, Kind::list, Kind::tuple, Kind::range, Kind::dict, Kind::undefined>},
    {"iterable", "", [](const Call& c) { return Value::boolean(is_iterable(c.self)); }},
    {"escaped", "", [](const Call& c) { return Value::boolean(c.self.is_markup()); }},
    {"true", "", is_exactly<true>},
    {"false", "", is_exactly<false>},
    {"lower", "", is_in_case<Casing::lower>},
    {"upper", "", is_in_case<Casing::upper>},
    {"even", "", [](const Call& c) { return leaves_remainder(c.self, Value::integer(2), 0); }},
    {"odd", "", [](const Call& c) { return leaves_remainder(c.self, Value::integer(2), 1); }},
    {"divisibleby", "num", [](const Call& c) { return leaves_remainder(c.self, c[0], 0); }},
    {"sameas", "other", [](const Call& c) { return Value::boolean(c.self.is_same(c[0])); }},
    {"filter", "", [](const Call& c) { return Value::boolean(find_filter(c.self.view())); }},
    {"test", "", [](const Call& c) { return Value::boolean(find_test(c.self.view())); }},
    {"in", "seq", compares<'i', 'n'>},
    {"==", "other", compares<'=', '='>},
    {"eq", "other", compares<'=', '='>},
    {"equalto", "other", compares<'=', '='>},
    {"!=", "other", compares<'!', '='>},
    {"ne", "other", compares<'!', '='>},
    {"<", "other", compares<'<'>},
    {"lt", "other", compares<'<'>},
    {"lessthan", "other", compares<'<'>},
    {"<=", "other", compares<'<', '='>},
    {"le", "other", compares<'<', '='>},
    {">", "other", compares<'>'>},
    {"gt", "other", compares<'>'>},
    {"greaterthan", "other", compares<'>'>},
    {">=", "other", compares<'>', '='>},
    {"ge", "other", compares<'>', '='>},
};

}  // namespace

const Builtin* find_test(std::string_view name) { return find_builtin(predicates, name); }

}  // namespace plumb::jinja
