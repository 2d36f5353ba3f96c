#include "conformance/scenarios/properties/generators.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <sstream>

#include "base/random.h"
#include "base/utf8.h"

namespace plumb {
namespace {

Value any_value() {
  using enum ValueType;
  Value value{any_of({u8, i8, u16, i16, u32, i32, f32, boolean, string, u64, i64, f64}),
              any_flag()};
  const uint64_t count = value.is_array ? any_in(0, 6) : 1;
  value.numbers = any_bytes(count * value_type_bytes(value.type));
  value.strings.resize(value.type == string ? count : 0);
  for (std::string& text : value.strings) {
    // The long ones cross the reader's window.
    text = any_in(0, 15) == 15 ? any_bytes(any_in(0, 1 << 17)) : any_bytes();
  }
  return value;
}

std::string any_character(char32_t least, char32_t most) {
  std::string text;
  append_utf8(text, static_cast<char32_t>(any_in(least, most)));
  return text;
}

std::string any_fragment(const std::vector<std::string>& pieces) {
  switch (any_in(0, 6)) {
    case 0: return any_character('!', '~');
    case 1: return any_of({" ", "  ", "\n", "\r\n", "\t", "'s", "1234", "\u0301", "\u00A0"});
    case 2: return any_character(0, 0x7FF);
    case 3: return any_character(0x800, 0x1FFFF);
    case 4: return any_bytes(any_in(1, 3));
    default: return any_of(pieces);
  }
}

}  // namespace

void for_all(int cases, const std::function<void()>& property) {
  rc::detail::TestParams params;
  params.seed = 1;
  params.maxSuccess = cases;
  if (std::getenv("RC_PARAMS") != nullptr) params = rc::detail::configuration().testParams;
  const auto result =
      rc::detail::checkTestable([&] { property(); }, rc::detail::TestMetadata(), params);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << "seed=" << params.seed << "\n"
                                                      << report.str();
}

uint64_t any_in(uint64_t least, uint64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

uint64_t any_seed() {
  return *rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
}

std::string any_bytes() { return *rc::gen::container<std::string>(rc::gen::arbitrary<char>()); }

std::string any_bytes(uint64_t count) {
  const uint64_t seed = any_seed();
  std::string bytes(count, '\0');
  for (size_t i = 0; i < count; ++i) bytes[i] = static_cast<char>(random_bits(seed, i));
  return bytes;
}

std::string any_text(const std::vector<std::string>& pieces) {
  std::string text;
  for (uint64_t left = any_in(0, 24); left > 0; --left) text += any_fragment(pieces);
  return text;
}

void add_any_keys(Metadata& metadata) {
  for (uint64_t left = any_in(0, 8); left > 0; --left) {
    std::string key = "any." + any_bytes();
    metadata.set(std::move(key), any_value());
  }
}

const TensorType& any_type(const std::function<bool(const TensorType&)>& suits) {
  std::vector<const TensorType*> types;
  for (const TensorType& type : tensor_types()) {
    if (suits(type)) types.push_back(&type);
  }
  return *any_of(types);
}

}  // namespace plumb
