// Every runnable tensor type, on every kernel set: a new row in either table is tested for free.
#include <gtest/gtest.h>

#include "compute/tests/device_support.h"
#include "model/tensor_views.h"

namespace plumb {
namespace {

// Quantized blocks are random bytes, so that every code and scale occurs.
Tensor seeded_matrix(const TensorType& type, size_t rows, size_t columns) {
  std::string bytes(rows * type.bytes_for(columns), '\0');
  auto* data = reinterpret_cast<std::byte*>(bytes.data());
  const bool has_codes = type.quantized() || !type.writable();
  if (!has_codes) type.coding->encode(seeded_floats(rows * columns, 1), data);
  std::vector<float> values(type.block_elements);
  uint64_t draws = 0;
  for (size_t at = 0; has_codes && at < bytes.size();) {
    for (size_t i = 0; i < type.block_bytes; ++i) data[at + i] = std::byte(random_bits(2, draws++));
    decode(type, data + at, values);
    if (std::ranges::all_of(values, [](float v) { return std::abs(v) < 1e4F; })) {
      at += type.block_bytes;
    }
  }
  return {"weights", &type, columns, rows, memory_source("weights", std::move(bytes))};
}

struct Product {
  size_t rows;
  size_t columns;  // Rounded up to whole blocks.
  size_t tokens;
};
// Below, at and above the panels, tasks, token tiles and column stretches.
constexpr Product products[] = {{1, 1, 1},    {15, 33, 2},   {16, 64, 4},   {17, 300, 5},
                                {64, 512, 6}, {65, 96, 7},   {33, 1056, 3}, {100, 32, 13},
                                {48, 768, 1}, {20, 2080, 9}, {5, 4400, 1},  {18, 512, 8}};

std::vector<float> multiply(const cpu::DeviceOptions& options, const Tensor& weights,
                            std::span<const float> x) {
  const auto device = must(cpu::open_device(options));
  const auto matrix = must(device->load_matrix(weights, nullptr, {0, weights.rows}));
  const auto in = filled_buffer(*device, x, weights.columns);
  const auto out = must(device->make_buffer(options.batch, weights.rows));
  const Projection projection[] = {{*out, *matrix}};
  device->project(projection, {*in, {0, options.batch}});
  return contents(*device, *out, options.batch, weights.rows);
}

class Matmul : public testing::TestWithParam<const TensorType*> {
 protected:
  static Tensor weights_for(const Product& product) {
    const TensorType& type = *GetParam();
    return seeded_matrix(type, product.rows, round_up(product.columns, type.block_elements));
  }
};

TEST_P(Matmul, EveryKernelSetGivesTheBitsOfTheDefinition) {
  for (const Product& product : products) {
    const Tensor weights = weights_for(product);
    const std::vector<float> x = seeded_floats(product.tokens * weights.columns, 3);
    for (const Precision precision : {Precision::exact, Precision::fast}) {
      const auto defined = multiply({scalar_isa(), 1, precision, product.tokens}, weights, x);
      for (const cpu::Isa& isa : tested_isas()) {
        ASSERT_EQ(float_bits(multiply({isa, 2, precision, product.tokens}, weights, x)),
                  float_bits(defined))
            << isa.name << " " << precision_name(precision) << " " << product.rows << "x"
            << weights.columns << "x" << product.tokens;
      }
    }
  }
}

TEST_P(Matmul, ScalesInFloatsGiveTheBitsOfAnF32Copy) {
  for (const Product& product : {Product{70, 1100, 1}, {17, 1100, 9}}) {
    const Tensor plain = seeded_tensor(*GetParam(), product.rows,
                                       round_up(product.columns, GetParam()->block_elements), 5, 1);
    const Tensor weights = with_seeded_scales(plain, 96, 6);
    ASSERT_EQ(weights.type, GetParam());
    const Tensor copy = mapped(weights, [](float value) { return value; });
    const std::vector<float> x = seeded_floats(product.tokens * weights.columns, 3);
    const auto exact = multiply({scalar_isa(), 1, Precision::exact, product.tokens}, copy, x);
    // In integers, the scale comes after the sum.
    auto fast = multiply({scalar_isa(), 1, Precision::fast, product.tokens}, plain, x);
    const auto scales =
        must(seeded_tensor(tensor_type(TypeId::f32), weights.rows, 1, 6, 1).read_floats());
    for (size_t i = 0; i < fast.size(); ++i) fast[i] *= scales[i % weights.rows];
    for (const cpu::Isa& isa : tested_isas()) {
      ASSERT_EQ(multiply({isa, 2, Precision::exact, product.tokens}, weights, x), exact)
          << isa.name;
      ASSERT_EQ(multiply({isa, 2, Precision::fast, product.tokens}, weights, x),
                GetParam()->quantized() ? fast : exact)
          << isa.name;
    }
  }
}

// The largest sums that the integer kernels can meet: every code and activation at an extreme.
TEST_P(Matmul, ExtremeCodesDoNotOverflow) {
  const TensorType& type = *GetParam();
  const size_t columns = 512;
  for (const int fill : {0x00, 0x77, 0x7B, 0x80, 0xFB, 0xFF}) {
    for (const size_t tokens : {1, 5}) {
      // Bytes that would make a scale infinite become 0x3C; the rest keep the fill.
      std::string row(type.bytes_for(columns), static_cast<char>(fill));
      std::vector<float> values(columns);
      const auto finite = [&] {
        decode(type, bytes_of(row).data(), values);
        return std::ranges::all_of(values, [](float v) { return std::abs(v) < 1e30F; });
      };
      if (!finite()) {
        std::ranges::fill(row, 0x3C);
        for (char& byte : row) {
          byte = static_cast<char>(fill);
          if (!finite()) byte = 0x3C;
        }
      }
      const Tensor weights{"weights", &type, columns, 1, memory_source("weights", row)};
      for (const float sign : {1.F, -1.F}) {
        const std::vector<float> x(tokens * columns, sign);
        const auto defined = multiply({scalar_isa(), 1, Precision::fast, tokens}, weights, x);
        for (const cpu::Isa& isa : tested_isas()) {
          ASSERT_EQ(multiply({isa, 1, Precision::fast, tokens}, weights, x), defined)
              << isa.name << " " << fill << " " << tokens;
        }
      }
    }
  }
}

TEST_P(Matmul, TheDefinitionIsNearADoubleSum) {
  const Product product{17, 768, 2};
  const Tensor weights = weights_for(product);
  const std::vector<float> w = must(weights.read_floats());
  const std::vector<float> x = seeded_floats(product.tokens * product.columns, 4);
  for (const Precision precision : {Precision::exact, Precision::fast}) {
    const auto got = multiply({scalar_isa(), 1, precision, product.tokens}, weights, x);
    for (size_t i = 0; i < got.size(); ++i) {
      double sum = 0;
      double magnitudes = 0;
      double squares = 0;
      for (size_t k = 0; k < product.columns; ++k) {
        const double weight = w[i % product.rows * product.columns + k];
        sum += weight * x[i / product.rows * product.columns + k];
        magnitudes += std::abs(weight);
        squares += weight * weight;
      }
      // n roundings of a sum that never passes `magnitudes`, since |x| <= 1. Eight bits move each x
      // by up to 1/254, uniformly: a deviation of that over sqrt(3), of which we allow five.
      double bound = magnitudes * std::sqrt(product.columns) * 0x1p-24;
      if (precision == Precision::fast && GetParam()->quantized()) {
        bound += 5 * std::sqrt(squares / 3) / 254;
      }
      ASSERT_NEAR(got[i], sum, bound) << precision_name(precision) << " " << i;
    }
  }
}

TEST_P(Matmul, LookingUpARowGivesItsStoredValues) {
  const Tensor weights = weights_for({37, 544, 1});
  const std::vector<TokenId> ids = {36, 5, 20, 21, 2};  // The last is another shard's.
  std::vector<float> expected;
  for (const TokenId id : ids) {
    std::vector<float> row = must(weights.read_floats({id, id + 1}));
    std::vector<std::byte> stored(weights.row_bytes());
    must(weights.read_rows({id, id + 1}, stored));
    for (size_t at = 0; weights.type->name == "MXFP4" && at < row.size(); at += 32) {
      const bool is_below_the_floor = static_cast<int>(stored[at / 32 * 17]) - 128 < -40;
      if (is_below_the_floor) std::fill_n(&row[at], 32, 0.F);
    }
    for (const float value : row) expected.push_back(id < 5 ? 0 : value);
  }
  for (const cpu::Isa& isa : tested_isas()) {
    const auto device = must(cpu::open_device({isa, 2, Precision::fast, ids.size()}));
    const auto table = must(device->load_matrix(weights, nullptr, {5, 37}));
    const auto out = must(device->make_buffer(ids.size(), weights.columns));
    device->look_up(*out, *table, ids, 1);
    EXPECT_EQ(contents(*device, *out, ids.size(), weights.columns), expected) << isa.name;
  }
}

TEST(Products, ANanCodeDoesNotPassForANumber) {
  for (const TypeId id : {TypeId::f8_e4m3, TypeId::nvfp4}) {
    for (const char nan : {'\x7F', '\xFF'}) {
      std::string row(tensor_type(id).bytes_for(64), '\x11');
      row[3] = nan;
      const Tensor weights{"weights", &tensor_type(id), 64, 1, memory_source("weights", row)};
      for (const cpu::Isa& isa : tested_isas()) {
        for (const Precision precision : {Precision::exact, Precision::fast}) {
          EXPECT_TRUE(
              std::isnan(multiply({isa, 1, precision, 1}, weights, seeded_floats(64, 3))[0]))
              << isa.name;
        }
      }
    }
  }
}

TEST(Products, AFoldedMatrixTakesItsInputUnrounded) {
  Tensor weights = seeded_tensor(tensor_type(TypeId::q8_0), 1, 64, 1, 1);
  const auto device = must(cpu::open_device({scalar_isa(), 1, Precision::fast, 1}));
  EXPECT_EQ(device->input_block(*must(device->load_matrix(weights, nullptr, {0, 1}))), 32U);
  weights.transform = seeded_transform(64, 16);
  EXPECT_EQ(device->input_block(*must(device->load_matrix(weights, nullptr, {0, 1}))), 0U);
}

std::vector<const TensorType*> runnable_types() {
  std::vector<const TensorType*> types;
  for (const TensorType& type : tensor_types()) {
    if (type.runnable()) types.push_back(&type);
  }
  return types;
}
INSTANTIATE_TEST_SUITE_P(Types, Matmul, testing::ValuesIn(runnable_types()),
                         [](const auto& info) { return std::string(info.param->name); });

}  // namespace
}  // namespace plumb
