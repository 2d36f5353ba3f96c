#include "chat/jinja/operators.h"

#include <cmath>

#include "chat/jinja/formatting.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace plumb::jinja {
namespace {

[[noreturn]] void fail_overflow() { fail({"integers beyond 64 bits are not supported"}); }

bool both_whole(const Value& left, const Value& right) {
  return left.is_whole() && right.is_whole();
}

bool is_repeatable(const Value& value) {
  return value.is(Kind::string) || value.is(Kind::list) || value.is(Kind::tuple);
}

int64_t checked_product(int64_t left, int64_t right) {
  int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) fail_overflow();
  return product;
}

double divisor_of(const Value& value) {
  if (value.number() == 0) fail({"division by zero"});
  return value.number();
}

Value concatenate(const Value& left, const Value& right) {
  Text result(to_str(left).text());
  result.append(to_str(right).text());
  return result;
}

Value subtract(const Value& left, const Value& right) {
  if (!both_whole(left, right)) return Value::real(left.number() - right.number());
  int64_t difference = 0;
  if (__builtin_sub_overflow(left.whole(), right.whole(), &difference)) fail_overflow();
  return Value::integer(difference);
}

Value repeat(const Value& value, int64_t count) {
  if (value.is(Kind::string)) {
    Text result;
    result.append_copies(value.text(), count);
    return result;
  }
  Items result;
  for (int64_t i = 0; i < count && value.truthy(); ++i) {
    for (const Value& item : value.items()) result.push(item);
  }
  return {std::move(result), value.kind()};
}

Value multiply(const Value& left, const Value& right) {
  if (is_repeatable(left)) return repeat(left, right.whole());
  if (is_repeatable(right)) return repeat(right, left.whole());
  if (both_whole(left, right)) return Value::integer(checked_product(left.whole(), right.whole()));
  return Value::real(left.number() * right.number());
}

Value divide(const Value& left, const Value& right) {
  return Value::real(left.number() / divisor_of(right));
}

Value floor_divide(const Value& left, const Value& right) {
  const double divisor = divisor_of(right);
  if (!both_whole(left, right)) {
    return Value::real(std::round((left.number() - modulo(left, right).number()) / divisor));
  }
  const int64_t a = left.whole();
  const int64_t b = right.whole();
  if (b == -1) return negate(left);
  return Value::integer(a / b - int{a % b != 0 && (a < 0) != (b < 0)});
}

Value power(const Value& left, const Value& right) {
  if (right.number() < 0) divisor_of(left);
  if (!both_whole(left, right) || right.whole() < 0) {
    return Value::real(std::pow(left.number(), right.number()));
  }
  int64_t result = 1;
  int64_t square = left.whole();
  for (int64_t exponent = right.whole(); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked_product(result, square);
    if (exponent > 1) square = checked_product(square, square);
  }
  return Value::integer(result);
}

using Operand = const Value&;

struct NamedOperator {
  std::string_view spelling;
  BinaryOperator apply;
};

constexpr NamedOperator binary_operators[] = {
    {"+", add},
    {"-", subtract},
    {"~", concatenate},
    {"*", multiply},
    {"/", divide},
    {"//", floor_divide},
    {"%", modulo},
    {"**", power},
    {"==", [](Operand a, Operand b) { return Value::boolean(equal(a, b)); }},
    {"!=", [](Operand a, Operand b) { return Value::boolean(!equal(a, b)); }},
    {"<", [](Operand a, Operand b) { return Value::boolean(less(a, b)); }},
    {">", [](Operand a, Operand b) { return Value::boolean(less(b, a)); }},
    {"<=", [](Operand a, Operand b) { return Value::boolean(less(a, b) || equal(a, b)); }},
    {">=", [](Operand a, Operand b) { return Value::boolean(less(b, a) || equal(a, b)); }},
    {"in", [](Operand a, Operand b) { return Value::boolean(contains(b, a)); }},
    {"not in", [](Operand a, Operand b) { return Value::boolean(!contains(b, a)); }},
};

}  // namespace

BinaryOperator find_operator(std::string_view spelling) {
  for (const NamedOperator& candidate : binary_operators) {
    if (candidate.spelling == spelling) return candidate.apply;
  }
  return nullptr;
}

Value add(const Value& left, const Value& right) {
  if (left.is(Kind::string)) {
    if (!right.is(Kind::string)) right.reject("a string");
    if (!left.is_markup() && !right.is_markup()) return concatenate(left, right);
    return Value::markup(concatenate(escape_html(left), escape_html(right)));
  }
  if (is_repeatable(left)) {
    if (right.kind() != left.kind()) right.reject(left.type_name());
    Items result = collect(left);
    for (const Value& item : right.items()) result.push(item);
    return {std::move(result), left.kind()};
  }
  if (!left.is_number()) left.reject("a string, list or number");
  if (!both_whole(left, right)) return Value::real(left.number() + right.number());
  int64_t sum = 0;
  if (__builtin_add_overflow(left.whole(), right.whole(), &sum)) fail_overflow();
  return Value::integer(sum);
}

// The remainder takes the sign of the divisor.
Value modulo(const Value& left, const Value& right) {
  if (left.is(Kind::string)) return format_percent(left.text(), right);
  const double divisor = divisor_of(right);
  if (both_whole(left, right)) {
    const int64_t rest = right.whole() == -1 ? 0 : left.whole() % right.whole();
    return Value::integer(rest != 0 && (rest < 0) != (divisor < 0) ? rest + right.whole() : rest);
  }
  spend(32);  // fmod is slow when the exponents are far apart.
  const double rest = std::fmod(left.number(), divisor);
  if (rest == 0) return Value::real(std::copysign(0.0, divisor));
  return Value::real((rest < 0) != (divisor < 0) ? rest + divisor : rest);
}

Value negate(const Value& value) {
  return value.is_whole() ? subtract(Value::integer(0), value) : Value::real(-value.number());
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::string)) {
    return find_first(container.view(), item.view()) != std::string_view::npos;
  }
  if (container.is(Kind::dict)) return container.dict().find(item) != nullptr;
  for (Cursor cursor(container); const std::optional<Value> next = cursor.next();) {
    if (equal(*next, item)) return true;
  }
  return false;
}

}  // namespace plumb::jinja
