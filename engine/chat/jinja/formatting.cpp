#include "chat/jinja/formatting.h"

#include <charconv>
#include <cmath>

#include "base/strings.h"
#include "chat/jinja/characters.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace plumb::jinja {
namespace {

constexpr int64_t most_precision = 100;

struct FieldSpec {
  Text fill = Text(" ");
  char align = 0;  // '<', '>', '^', or '=' for padding after the sign.
  char sign = 0;
  int64_t width = 0;
  std::optional<int64_t> precision;
  char type = 0;
};

class FormatReader {
 public:
  explicit FormatReader(const Text& format) : format_(format) {}

  bool done() const { return at_ == format_.size(); }
  std::string_view rest() const { return format_.view().substr(at_); }

  // Takes the next byte if it is one of these; otherwise gives 0.
  char take(std::string_view choices) {
    spend(1);
    return !done() && choices.find(rest()[0]) != std::string_view::npos ? format_.view()[at_++]
                                                                        : '\0';
  }

  Text take_bytes(size_t count) {
    count = std::min(count, rest().size());
    spend_on_scan(count);
    at_ += count;
    return format_.slice(at_ - count, at_);
  }

  Text take_until(std::string_view stops) { return take_bytes(rest().find_first_of(stops)); }

  void take_width_and_precision(FieldSpec& spec) {
    spec.width = take_number();
    if (take(".")) spec.precision = take_number();
  }

 private:
  int64_t take_number() {
    int64_t number = 0;
    while (const char digit = take("0123456789")) {
      number = std::min<int64_t>(number * 10 + (digit - '0'), limits::text_bytes + 1);
    }
    return number;
  }

  const Text& format_;
  size_t at_ = 0;
};

std::string number_digits(const Value& value, const FieldSpec& spec) {
  if (spec.type == 0 && !spec.precision) return std::string(to_str(value).view());
  if (spec.type == 'd') return std::to_string(value.whole());
  if (spec.type == 'x' || spec.type == 'o') {
    char buffer[32];
    const int base = spec.type == 'x' ? 16 : 8;
    return {buffer, std::to_chars(buffer, std::end(buffer), value.whole(), base).ptr};
  }
  return format_real(value.number(), spec.type, spec.precision.value_or(6));
}

Text format_field(const Value& value, const FieldSpec& spec) {
  Text result;
  Text body;
  const bool numeric = spec.type == 0 ? value.is_number() : spec.type != 's';
  if (numeric) {
    std::string digits = number_digits(value, spec);
    if (digits[0] != '-' && spec.sign != 0) digits.insert(0, 1, spec.sign);
    const size_t sign = spec.align == '=' && (digits[0] == '-' || spec.sign != 0) ? 1 : 0;
    result.append(std::string_view(digits).substr(0, sign));
    body.append(std::string_view(digits).substr(sign));
  } else {
    const Value string = to_str(value);
    const size_t end = string.view().size();
    body.append(string.text(), 0,
                spec.precision ? character_offset(string.view(), *spec.precision) : end);
  }
  if (spec.align == '^') {  // Unlike str.center, the odd one always goes to the right.
    body = pad(body, (spec.width + count_characters(body.view())) / 2, spec.fill, Side::left);
  }
  const bool fill_left = spec.align == 0 ? numeric : spec.align == '>' || spec.align == '=';
  result.append(
      pad(body, spec.width - std::ssize(result), spec.fill, fill_left ? Side::left : Side::right));
  return result;
}

Text percent_field(FormatReader& reader, Value value) {
  FieldSpec spec{.align = '>'};
  bool zeros = false;
  while (const char flag = reader.take("-+ 0")) {
    if (flag == '-') spec.align = '<';
    if (flag == '+' || flag == ' ') spec.sign = flag;
    if (flag == '0') zeros = true;
  }
  reader.take_width_and_precision(spec);
  spec.type = reader.take("srdixofeg");
  if (spec.type == 0) fail({"this % format is not supported"});
  if (spec.type == 'r') value = to_repr(value);
  if (spec.type == 'r') spec.type = 's';
  if (spec.type == 'i') spec.type = 'd';
  if (spec.type == 'd' && value.is(Kind::real))
    value = Value::integer(truncate_real(value.number()));
  if (zeros && spec.align == '>' && spec.type != 's') {
    spec.fill = Text("0");
    spec.align = '=';
  }
  return format_field(value, spec);
}

FieldSpec braces_spec(FormatReader& reader) {
  FieldSpec spec;
  const std::string_view rest = reader.rest();
  const size_t second = character_offset(rest, 1);
  if (!rest.starts_with('}') && rest.substr(second, 1).find_first_of("<>^=") == 0) {
    spec.fill = reader.take_bytes(second);
  }
  spec.align = reader.take("<>^=");
  spec.sign = reader.take("+ ");
  if (reader.take("0")) {
    spec.fill = Text("0");
    if (spec.align == 0) spec.align = '=';
  }
  reader.take_width_and_precision(spec);
  spec.type = reader.take("sdxofeg");
  return spec;
}

Value braces_argument(const Value& name, const Arguments& arguments, size_t& next) {
  const std::optional<uint64_t> index = name.view().empty() ? next++ : parse_count(name.view());
  if (index && *index < arguments.positional.size()) return arguments.positional[*index];
  if (const Value* named = arguments.named.find(name)) return *named;
  fail({"the format has no argument for {", name.view(), "}"});
}

}  // namespace

Value format_percent(const Text& format, const Value& values) {
  Items fields;
  if (values.is(Kind::tuple)) {
    fields = collect(values);
  } else {
    fields.push(values);
  }
  Text out;
  size_t used = 0;
  FormatReader reader(format);
  for (out.append(reader.take_until("%")); reader.take("%"); out.append(reader.take_until("%"))) {
    if (reader.rest().starts_with('%')) {
      out.append(reader.take_bytes(1));
    } else if (reader.take("(")) {
      const Value* value = values.dict().find(reader.take_until(")"));
      if (value == nullptr || !reader.take(")")) fail({"the format names a missing key"});
      out.append(percent_field(reader, *value));
    } else {
      if (used == fields.size()) fail({"the format has too few arguments"});
      out.append(percent_field(reader, fields[used++]));
    }
  }
  const bool is_mapping = values.is(Kind::dict) || values.is(Kind::list);
  if (used < fields.size() && !is_mapping) fail({"the format has too many arguments"});
  return out;
}

Value format_braces(const Text& format, const Arguments& arguments) {
  Text out;
  size_t next = 0;
  FormatReader reader(format);
  for (out.append(reader.take_until("{}")); !reader.done(); out.append(reader.take_until("{}"))) {
    const char brace = reader.take("{}");
    if (reader.rest().starts_with(brace)) {
      out.append(reader.take_bytes(1));
      continue;
    }
    if (brace == '}') fail({"the format has a single }"});
    Value value = braces_argument(reader.take_until("!:}"), arguments, next);
    if (reader.take("!")) value = reader.take("rs") == 'r' ? to_repr(value) : to_str(value);
    const FieldSpec spec = reader.take(":") ? braces_spec(reader) : FieldSpec();
    if (!reader.take("}")) fail({"this {} format is not supported"});
    out.append(format_field(value, spec));
  }
  return out;
}

std::string format_real(double value, char type, int64_t precision) {
  if (precision > most_precision) fail_limit("decimal places", most_precision);
  spend(32);
  std::chars_format format = std::chars_format::general;
  if (type == 'f') format = std::chars_format::fixed;
  if (type == 'e') format = std::chars_format::scientific;
  char buffer[320 + most_precision];
  return {buffer,
          std::to_chars(buffer, std::end(buffer), value, format, static_cast<int>(precision)).ptr};
}

int64_t truncate_real(double value) {
  if (!(std::abs(value) < 0x1p63)) fail({"integers beyond 64 bits are not supported"});
  return static_cast<int64_t>(value);
}

}  // namespace plumb::jinja
