#include <gtest/gtest.h>

#include <numeric>

#include "compute/tests/device_support.h"
#include "model/hyperparameters.h"

namespace plumb {
namespace {

struct Heads {
  size_t heads;
  size_t kv_heads;
  size_t head_size;
  size_t positions;
  size_t window = 0;

  size_t query_width() const { return heads * head_size; }
  size_t kv_width() const { return kv_heads * head_size; }
  std::vector<float> queries() const {
    std::vector<float> values = seeded_floats(positions * query_width(), 1);
    for (float& value : values) value *= 8;  // Sharp, so that a misplaced key shows.
    return values;
  }
  std::vector<float> keys() const { return seeded_floats(positions * kv_width(), 2); }
  std::vector<float> values() const { return seeded_floats(positions * kv_width(), 3); }
};
constexpr Heads head_shapes[] = {{1, 1, 2, 1},         {2, 2, 16, 16},    {6, 2, 24, 17},
                                 {13, 1, 64, 33},      {4, 2, 80, 70},    {2, 1, 32, 290},
                                 {3, 1, 24, 40, 1},    {1, 1, 32, 50, 5}, {4, 2, 16, 70, 16},
                                 {2, 1, 16, 200, 147}, {2, 1, 16, 530},   {3, 1, 16, 530, 260},
                                 {2, 1, 16, 270, 3}};

std::vector<float> attended(const Heads& shape, const cpu::DeviceOptions& options, CacheType type) {
  const auto device = must(cpu::open_device(options));
  const auto cache =
      must(device->make_cache({{0, shape.kv_heads}, shape.head_size, shape.positions, type}));
  const std::vector<float> inputs[] = {shape.queries(), shape.keys(), shape.values()};
  std::vector<float> all;
  for (size_t first = 0; first < shape.positions; first += options.batch) {
    std::vector<uint32_t> positions(std::min(options.batch, shape.positions - first));
    std::iota(positions.begin(), positions.end(), first);
    const auto batch_of = [&](std::span<const float> input) {
      const size_t width = input.size() / shape.positions;
      return filled_buffer(*device, input.subspan(first * width, positions.size() * width), width);
    };
    const auto out = must(device->make_buffer(positions.size(), shape.query_width()));
    const PageTables tables = PageTables::of_one_sequence(positions);
    device->store(*cache, tables, *batch_of(inputs[1]), *batch_of(inputs[2]), positions);
    device->attend(*out, *batch_of(inputs[0]),
                   {{0, shape.heads},
                    shape.heads / shape.kv_heads,
                    inverse_root(shape.head_size),
                    shape.window},
                   *cache, tables, positions);
    const auto part = contents(*device, *out, positions.size(), shape.query_width());
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

std::vector<double> attended_in_doubles(const Heads& shape) {
  const std::vector<float> queries = shape.queries();
  const std::vector<float> keys = shape.keys();
  const std::vector<float> values = shape.values();
  const size_t size = shape.head_size;
  std::vector<double> out(queries.size());
  for (size_t query = 0; query < shape.positions * shape.heads; ++query) {
    const size_t kv_head = query % shape.heads * shape.kv_heads / shape.heads;
    double total = 0;
    for (size_t position = 0; position <= query / shape.heads; ++position) {
      if (shape.window != 0 && query / shape.heads - position >= shape.window) continue;
      const size_t at = position * shape.kv_width() + kv_head * size;
      const float* q = &queries[query * size];
      const double weight =
          std::exp(std::inner_product(q, q + size, &keys[at], 0.0) / std::sqrt(size));
      total += weight;
      for (size_t i = 0; i < size; ++i) out[query * size + i] += weight * values[at + i];
    }
    for (size_t i = 0; i < size; ++i) out[query * size + i] /= total;
  }
  return out;
}

TEST(Attention, NoKernelSetBatchOrThreadCountChangesABit) {
  for (const Heads& shape : head_shapes) {
    for (const CacheType type : {CacheType::f32, CacheType::f16, CacheType::q8_0}) {
      const auto defined = attended(shape, {scalar_isa(), 1, Precision::fast, 1}, type);
      for (const cpu::Isa& isa : tested_isas()) {
        for (const size_t batch : {1, 7, 512}) {
          ASSERT_EQ(float_bits(attended(shape, {isa, 3, Precision::fast, batch}, type)),
                    float_bits(defined))
              << isa.name << " " << cache_type_name(type) << " " << shape.head_size << " " << batch;
        }
      }
    }
  }
}

// The last two tokens of a long context, with one KV head for all threads.
std::vector<float> attended_at_the_end(const cpu::Isa& isa, size_t threads, const Heads& shape,
                                       bool has_sinks, size_t values_in_keys) {
  const auto device = must(cpu::open_device({isa, threads, Precision::fast, shape.positions}));
  const CacheShape kept{.kv_heads = {0, 1},
                        .head_size = shape.head_size,
                        .positions = shape.positions,
                        .values_in_keys = values_in_keys};
  const auto cache = must(device->make_cache(kept));
  std::vector<uint32_t> positions(shape.positions);
  std::iota(positions.begin(), positions.end(), 0);
  PageTables tables = PageTables::of_one_sequence(positions);
  device->store(*cache, tables, *filled_buffer(*device, shape.keys(), shape.head_size),
                *filled_buffer(*device, shape.values(), shape.head_size), positions);

  const auto sinks = filled_buffer(*device, seeded_floats(shape.heads, 4), shape.heads);
  const auto queries =
      filled_buffer(*device, seeded_floats(2 * shape.query_width(), 1), shape.query_width());
  const size_t width = shape.heads * kept.value_size();
  const auto out = must(device->make_buffer(2, width));
  tables.runs = {{{0, 2}}};
  device->attend(
      *out, *queries,
      {{0, shape.heads}, shape.heads, 2, shape.window, has_sinks ? sinks.get() : nullptr}, *cache,
      tables, std::span(positions).last(2));
  return contents(*device, *out, 2, width);
}

TEST(Attention, ThreadsThatShareALongContextChangeNoBit) {
  // The second shape's two tokens end in different spans, and the third's begin in different ones.
  for (const Heads& shape :
       {Heads{6, 1, 32, 9000}, Heads{1, 1, 24, 1025}, Heads{2, 1, 32, 2000, 976}}) {
    for (const auto& [has_sinks, values_in_keys] : {std::pair(false, 0), {true, 0}, {true, 16}}) {
      const auto defined = attended_at_the_end(scalar_isa(), 1, shape, has_sinks, values_in_keys);
      for (const cpu::Isa& isa : tested_isas()) {
        for (const size_t threads : {2, 5}) {
          ASSERT_EQ(float_bits(attended_at_the_end(isa, threads, shape, has_sinks, values_in_keys)),
                    float_bits(defined))
              << isa.name << " " << threads << " " << shape.positions << " " << values_in_keys;
        }
      }
    }
  }
}

TEST(Attention, TheDefinitionIsNearADoubleSum) {
  for (const Heads& shape : head_shapes) {
    const std::vector<double> expected = attended_in_doubles(shape);
    const auto got = attended(shape, {scalar_isa(), 1, Precision::exact, 64}, CacheType::f32);
    // Scores reach about 10 and carry a few ulps (1e-6 each), which exp turns into relative errors
    // of the weights; the values are at most 1.
    for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], expected[i], 1e-5) << i;

    // Eight bits move each element of a key by up to 1/254, and so a score by about 0.01.
    const auto coarse = attended(shape, {scalar_isa(), 1, Precision::fast, 64}, CacheType::q8_0);
    for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(coarse[i], expected[i], 0.03) << i;
  }
}

}  // namespace
}  // namespace plumb
