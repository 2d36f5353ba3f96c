#include "compute/cpu/self_test.h"

#include <fmt/core.h>

#include <mutex>
#include <set>

#include "base/hash.h"
#include "compute/cpu/attention.h"
#include "compute/cpu/matmul.h"
#include "compute/selftest/seeded.h"
#include "platform/cpu.h"

namespace plumb::cpu {
namespace {

template <class Items>
uint64_t hash_of_items(const Items& items, uint64_t seed) {
  return hash_bytes(std::as_bytes(std::span(items)), seed);
}

Result<HostBuffer> seeded_rows(uint64_t tokens, uint64_t columns, uint64_t seed) {
  HostBuffer buffer = TRY(HostBuffer::allocate(tokens, columns));
  for (uint64_t token = 0; token < tokens; ++token) {
    std::ranges::copy(seeded_floats(columns, seed + token), buffer.row(token));
  }
  return buffer;
}

uint64_t hash_of_rows(const HostBuffer& buffer, uint64_t tokens, uint64_t hash) {
  for (uint64_t token = 0; token < tokens; ++token) {
    hash = hash_of_items(std::span(buffer.row(token), buffer.columns()), hash);
  }
  return hash;
}

Result<uint64_t> vector_results(const KernelSet& kernels) {
  constexpr size_t count = WideActivationBlock::size;
  std::vector<float> x = seeded_floats(count, 1);
  for (size_t i = 0; i < count; i += 8) x[i] *= static_cast<float>(i);  // Past both ends of exp.
  const std::vector<float> y = seeded_floats(count, 2);
  std::vector<float> floats(9 * count + 2);
  std::vector<uint16_t> halves(count);
  std::vector<ActivationBlock> blocks(count / ActivationBlock::size);
  std::vector<WideActivationBlock> wide(1);
  kernels.swiglu(x.data(), y.data(), count, floats.data());
  kernels.geglu(x.data(), y.data(), count, &floats[count]);
  kernels.sigmoid_gate(x.data(), y.data(), count, &floats[2 * count]);
  kernels.floor(floats.data(), count, &floats[3 * count]);
  kernels.gpt_oss_glu(x.data(), y.data(), count, &floats[4 * count]);
  std::ranges::copy(x, &floats[5 * count]);
  std::ranges::copy(x, &floats[6 * count]);
  kernels.gelu(&floats[5 * count], count);
  kernels.erf_gelu(&floats[6 * count], count);
  kernels.layer_norm({x.data(), y.data(), floats.data(), count, 1e-5F, &floats[7 * count]});
  Softmax whole{x[1], y[1]};
  kernels.merge_span(whole, &floats[8 * count], count, {x[2], y[2]}, y.data(), 0.25F);
  floats[9 * count] = whole.total;
  floats.back() = kernels.sum_of_squares(x.data(), count);
  kernels.narrow(x.data(), count, halves.data());
  kernels.quantize(x.data(), y.data(), 0.5F, count, blocks.data());
  kernels.quantize_wide(x.data(), y.data(), 0.5F, count, wide.data());
  kernels.soft_cap(x.data(), count, 3);
  const float fractions[] = {0.3F, 0.7F};
  const BlockSummary summaries[] = {
      kernels.summarize_block({.logits = y.data(), .count = count, .hashes = true}),
      kernels.summarize_block({x.data(), count, y.data(), true, 5, fractions})};
  const uint64_t of_logits = hash_of_items(x, hash_of_items(summaries, 0));
  return hash_of_items(
      floats, hash_of_items(halves, hash_of_items(blocks, hash_of_items(wide, of_logits))));
}

// One token has a kernel of its own, and the others fill one tile and a part of another.
Result<uint64_t> product_results(const KernelSet& kernels, const Tensor& weights, uint64_t hash) {
  constexpr uint64_t most_tokens = 7;
  const uint64_t rows = weights.rows;
  const uint64_t columns = weights.columns;
  const auto pool = TRY(ThreadPool::create(1));
  WeightArena arena;
  const auto matrix = TRY(pack_matrix(weights, nullptr, {0, rows}, kernels, arena, *pool));
  const HostBuffer x = TRY(seeded_rows(most_tokens, columns, 4));
  HostBuffer out = TRY(HostBuffer::allocate(most_tokens, rows));
  for (const Precision precision : {Precision::fast, Precision::exact}) {
    Matmul matmul(kernels, *pool, precision, most_tokens);
    TRY(matmul.reserve_for(*matrix));
    for (const uint64_t tokens : {most_tokens, uint64_t{1}}) {
      const Projection projection[] = {{out, *matrix}};
      matmul.project(projection, {x, {0, tokens}});
      hash = hash_of_rows(out, tokens, hash);
    }
  }
  return hash;
}

Result<uint64_t> matrix_results(const KernelSet& kernels, const TensorType& type) {
  const Tensor plain =
      seeded_tensor(type, 2 * panel_rows, std::max<uint64_t>(64, type.block_elements), 3, 1);
  const uint64_t hash = TRY(product_results(kernels, plain, 0));
  return product_results(kernels, with_seeded_scales(plain, 32, 16), hash);
}

Result<uint64_t> attention_results(const KernelSet& kernels, CacheType type) {
  constexpr uint64_t head_size = 64;
  constexpr uint64_t tokens = 3;
  const auto pool = TRY(ThreadPool::create(1));
  Attention attention(kernels, *pool);
  constexpr uint32_t positions[tokens] = {0, 17, 260};  // Those between stay zeros.
  const HostBuffer keys = TRY(seeded_rows(tokens, head_size, 5));
  const HostBuffer queries = TRY(seeded_rows(tokens, 2 * head_size, 9));
  HostBuffer out = TRY(HostBuffer::allocate(tokens, 2 * head_size));
  const PageTables tables{{1, 0}, {{{0, tokens}}}};
  uint64_t hash = 0;
  for (const uint64_t values_in_keys : {0, 32}) {
    const auto cache = TRY(attention.make_cache({{0, 1}, head_size, 300, type, 2, values_in_keys}));
    attention.store(*cache, tables, keys, keys, positions);
    attention.attend(out, queries, {{0, 2}, 2, 1, 40}, *cache, tables, positions);
    hash = hash_of_rows(out, tokens, hash);
  }
  return hash;
}

Result<uint64_t> recurrent_results(const KernelSet& kernels) {
  constexpr size_t taps = 4;
  constexpr size_t tokens = 3;
  constexpr size_t key_size = 10;
  constexpr size_t width = 2 * delta_tile;
  std::vector<float> x = seeded_floats(tokens * width, 10);
  std::vector<float> history = seeded_floats((taps - 1) * width, 11);
  const std::vector<float> filter = seeded_floats(taps * width, 12);
  for (size_t token = 0; token < tokens; ++token) {
    kernels.convolve({&x[token * width], width, taps, filter.data(), width, history.data(), width,
                      token == 1 ? filter.data() : nullptr, token != 2});
  }
  const std::vector<float> before = seeded_floats(key_size * width, 13);
  std::vector<float> after(before.size());
  const std::vector<float> heads = seeded_floats(2 * tokens * key_size, 14);
  const std::vector<float> gates = seeded_floats(2 * tokens, 15);
  for (const bool corrects : {true, false}) {
    kernels.delta_rule({corrects ? before.data() : after.data(), after.data(), key_size, width,
                        tokens, heads.data(), &heads[tokens * key_size], gates.data(),
                        &gates[tokens], x.data(), corrects});
  }
  return hash_of_items(x, hash_of_items(history, hash_of_items(after, 0)));
}

template <class Results>
Status hold_against_definitions(const Isa& isa, const std::string& part, const Results& results) {
  static std::mutex mutex;
  static std::set<std::pair<const KernelSet*, std::string>> passed;
  const std::scoped_lock lock(mutex);
  if (isa.kernels == &scalar_kernels || passed.contains({isa.kernels, part})) return {};
  const uint64_t expected = TRY(results(scalar_kernels));
  if (TRY(results(*isa.kernels)) == expected) {
    passed.emplace(isa.kernels, part);
    return {};
  }
  return failure(
      Code::device_wrong_result,
      fmt::format("the {} kernels for {} differ from the scalar reference", isa.name, part),
      {{"isa", isa.name}, {"operation", part}, {"cpu", cpu_name()}},
      "choose another set with --isa, as plumb devices lists them, and report this");
}

}  // namespace

Status test_vector_kernels(const Isa& isa) {
  return hold_against_definitions(isa, "vectors", vector_results);
}

const KernelSet& sound_vector_kernels() {
  static const KernelSet& fastest = []() -> const KernelSet& {
    for (const Isa& isa : usable_isas()) {
      if (test_vector_kernels(isa).ok()) return *isa.kernels;
    }
    return scalar_kernels;
  }();
  return fastest;
}

Status test_matrix_kernels(const Isa& isa, const TensorType& type) {
  return hold_against_definitions(
      isa, fmt::format("{} matrices", type.name),
      [&](const KernelSet& kernels) { return matrix_results(kernels, type); });
}

Status test_recurrent_kernels(const Isa& isa) {
  return hold_against_definitions(isa, "recurrent layers", recurrent_results);
}

Status test_attention_kernel(const Isa& isa, CacheType type) {
  return hold_against_definitions(
      isa, fmt::format("attention in {}", cache_type_name(type)),
      [&](const KernelSet& kernels) { return attention_results(kernels, type); });
}

}  // namespace plumb::cpu
