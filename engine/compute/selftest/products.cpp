#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "compute/selftest/test_list.h"

namespace plumb::selftest {
namespace {

constexpr uint64_t tall_rows = 8200;  // As for logits.

// Several blocks of any type; for float types, the last run of 32 is partial.
uint64_t columns_for(const TensorType& type) { return round_up(555, type.block_elements); }

Floats try_product(Device& device, uint64_t tokens, const TensorType& type, Range rows,
                   uint64_t columns) {
  const auto matrix = TRY(seeded_matrix(device, type, rows, columns, 1));
  const auto x = TRY(seeded_buffer(device, tokens + 1, columns, 2));
  const auto out = TRY(seeded_buffer(device, tokens, rows.end + 5, 3));
  device.project_add(*out, *matrix, {*x, {1, tokens + 1}});
  return read_out(device, *out, tokens, rows.end + 5);
}

// Without the floors under operands these sums would be subnormal, which some devices flush.
Floats try_tiny_product(Device& device, uint64_t tokens, const TensorType& type) {
  const uint64_t columns = columns_for(type);
  const auto x = TRY(spread_buffer(device, tokens + 4, columns, 42, -149, -20));
  const auto out = TRY(device.make_buffer(tokens + 4, 64));
  for (const auto& [rows, size] : {std::pair(Range{0, 32}, 0x1p-120), {Range{32, 64}, 0x1p-12}}) {
    const Tensor weights = seeded_tensor(type, rows.end, columns, 43, size);
    const auto matrix = TRY(device.load_matrix(weights, nullptr, rows));
    device.project_add(*out, *matrix, {*x, {0, tokens + 4}});
    TRY(device.finish());
  }
  return read_out(device, *out, tokens + 4, 64);
}

Floats try_look_up(Device& device, uint64_t tokens, const TensorType& type) {
  const uint64_t columns = columns_for(type);
  const auto table = TRY(seeded_matrix(device, type, some_rows, columns, 4, false));
  const auto out = TRY(device.make_buffer(tokens, columns));
  std::vector<TokenId> ids(tokens);
  for (size_t i = 0; i < tokens; ++i) ids[i] = static_cast<TokenId>((37 * i + 149) % 160);
  device.look_up(*out, *table, ids, 1.5F);
  return read_out(device, *out, tokens, columns);
}

// Without an activation, three projections side by side.
Floats try_normed_products(Device& device, uint64_t tokens, const TensorType& type,
                           std::optional<Activation> activation) {
  const uint64_t columns = columns_for(type);
  constexpr uint64_t width = 180;
  const auto first = TRY(seeded_matrix(device, type, some_rows, columns, 5));
  const auto second =
      TRY(seeded_matrix(device, type, activation ? some_rows : Range{150, 159}, columns, 8));
  const auto third = TRY(seeded_matrix(device, type, {160, width}, columns, 46));
  const auto x = TRY(seeded_buffer(device, tokens, columns, 11));
  const auto weight = TRY(seeded_buffer(device, 1, columns, 12));
  const auto out = TRY(device.make_buffer(tokens, width));
  const Input input{*x, {0, tokens}, weight.get(), test_epsilon};
  const Projection all[] = {{*out, *first}, {*out, *second}, {*out, *third}};
  if (activation) {
    device.glu(*out, is_gated(*activation) ? first.get() : nullptr, *second, input,
               {*activation, activation == Activation::gpt_oss ? 0.5F : 0});
  } else {
    device.project(all, input);
  }
  return read_out(device, *out, tokens, width);
}

// On a shard that has three of four heads.
Floats try_head_products(Device& device, uint64_t tokens, const TensorType& type, uint64_t rows) {
  constexpr Range heads = {1, 4};
  const uint64_t columns = round_up(24, type.block_elements);
  const Tensor weights = seeded_tensor(type, heads.end * rows, columns, 54, 0.25);
  std::vector<std::unique_ptr<Matrix>> matrices;
  for (uint64_t head = heads.begin; head < heads.end; ++head)
    matrices.push_back(
        TRY(device.load_matrix(weights, nullptr, Range{head, head + 1}.scaled(rows))));
  TRY(device.prepare(LatentAttentionConfig{.kv_rank = columns}));
  const auto x = TRY(seeded_buffer(device, tokens, heads.end * (columns + 6), 55));
  const auto out = TRY(device.make_buffer(tokens, heads.end * (rows + 6)));
  device.project_heads({*out, {0, rows + 6}, *x, {0, columns + 6}, heads, tokens}, matrices);
  device.copy_heads({*out, {rows, rows + 6}, *x, {columns, columns + 6}, heads, tokens}, 6);
  return read_out(device, *out, tokens, heads.end * (rows + 6));
}

// Looks up rows of `table`, and adds the products of their norm with it and with `other` to them.
Floats try_table(Device& device, uint64_t tokens, const Tensor& table, const Tensor& other) {
  const uint64_t columns = table.columns;
  const Tensor bias = seeded_tensor(tensor_type(TypeId::f32), table.rows, 1, 57, 0.5);
  const auto first = TRY(device.load_matrix(table, &bias, some_rows));
  const auto second = TRY(device.load_matrix(other, &bias, some_rows));
  const auto x = TRY(seeded_buffer(device, tokens, columns, 58));
  const auto weight = TRY(seeded_buffer(device, 1, columns, 59));
  const auto gated = TRY(device.make_buffer(tokens, columns));
  std::vector<TokenId> ids(tokens);
  for (size_t i = 0; i < tokens; ++i) ids[i] = static_cast<TokenId>((37 * i + 149) % 160);
  device.look_up(*x, *first, ids, 1.5F);
  device.glu(*gated, first.get(), *second, {*x, {0, tokens}, weight.get(), test_epsilon}, {});
  device.project_add(*x, *second, {*gated, {0, tokens}});
  device.project_add(*x, *first, {*gated, {0, tokens}});
  return read_out(device, *x, tokens, columns);
}

Floats try_scales(Device& device, uint64_t tokens, const TensorType& type) {
  const Tensor plain = seeded_tensor(type, some_rows.end, columns_for(type), 60, 0.1);
  return try_table(device, tokens, with_seeded_scales(plain, 96, 61),
                   with_seeded_scales(plain, 96, 62));
}

// A folded matrix shares its input with a plain one, and has a twin that reorders its own.
Floats try_transform(Device& device, uint64_t tokens, const TensorType& type, uint64_t block) {
  const uint64_t columns = 3 * std::max<uint64_t>({block, type.block_elements, 64});
  const Tensor plain = seeded_tensor(type, some_rows.end, columns, 63, 0.05);
  Tensor folded = plain;
  folded.transform = seeded_transform(columns, block);
  std::vector<float> results = TRY(try_table(device, tokens, folded, plain));

  folded.transform = seeded_transform(columns, block, {2, 3, 8});
  const auto twin = TRY(device.load_matrix(folded, nullptr, some_rows));
  const auto x = TRY(device.make_buffer(tokens + 1, columns));
  const auto out = TRY(device.make_buffer(tokens, columns));
  device.write(*x, {1, tokens + 1}, {0, columns}, results);
  device.write(*out, {0, tokens}, {0, columns}, results);
  device.project_add(*out, *twin, {*x, {1, tokens + 1}});
  return read_out(device, *out, tokens, columns);
}

}  // namespace

void add_product_tests(const SelfTestScope& scope, const TensorType& type, OperationTests& list) {
  const auto add = [&](const char* name, Range rows, uint64_t columns) -> OperationTest& {
    OperationTest& test =
        list.add(name, std::string(type.name), try_product, std::cref(type), rows, columns);
    test.has_quantized_matrix = type.quantized();
    return test;
  };
  add("product", some_rows, columns_for(type));
  add("tall-product", {0, tall_rows}, round_up(32, type.block_elements)).own_batches = {1, 3};
  // The most columns that a GPU's workgroups quantize for themselves, and more.
  add("wide-product", {0, 20}, 8192).own_batches = {1};
  add("wider-product", {0, 20}, 8448).own_batches = {1};
  if (scope.batches.back() > 1) {
    add("long-product", {0, 40}, round_up(64, type.block_elements)).own_batches = {
        130, most_test_tokens};
    list.add("tiny-product", std::string(type.name), try_tiny_product, std::cref(type))
        .has_quantized_matrix = type.quantized();
  }
  list.add("look-up", std::string(type.name), try_look_up, std::cref(type));
  if (std::ranges::count(scope.scaled_types, &type) != 0) {
    list.add("scaled-product", std::string(type.name), try_scales, std::cref(type))
        .has_quantized_matrix = type.quantized();
  }
}

void add_fused_tests(const SelfTestScope& scope, const TensorType& type, OperationTests& list) {
  const auto add = [&](const char* name, std::string variant, auto attempt, auto argument) {
    if (&type != scope.types.front())
      variant += fmt::format("{}{}", variant.empty() ? "" : "/", type.name);
    list.add(name, variant, attempt, std::cref(type), argument).has_quantized_matrix =
        type.quantized();
  };
  add("projections", "", try_normed_products, std::nullopt);
  for (const Activation activation : scope.activations)
    add("glu", activation_name(activation), try_normed_products, activation);
  if (!scope.latents.empty()) add("head-products", "", try_head_products, uint64_t{70});
  for (const uint64_t block : scope.hadamard_blocks)
    add("hadamard", std::to_string(block), try_transform, block);
}

}  // namespace plumb::selftest
