// Matrices with a Hadamard transform folded in, and the keys that say so.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "model/formats/hadamard_keys.h"
#include "model/tensor_views.h"
#include "platform/file.h"

namespace plumb {
namespace {

Hadamard every_third_negated(uint64_t columns, uint64_t block, Transposition order = {}) {
  Hadamard transform{block, std::vector<int8_t>(columns, 1), order};
  for (size_t i = 0; i < columns; i += 3) transform.signs[i] = -1;
  return transform;
}

// Small integers, so that only the norm rounds.
std::vector<float> small_integers(size_t count, size_t step) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * i * step % 13) - 6;
  return values;
}

TEST(HadamardTransform, IsSylvestersMatrixAfterTheOrderAndTheSigns) {
  const std::vector<float> x = small_integers(96, 5);
  for (const uint64_t block : {1, 2, 4, 32}) {
    const Hadamard transform = every_third_negated(96, block, {2, 3, 16});
    std::vector<float> out(x.size());
    transform.apply(x, out);
    for (size_t row = 0; row < x.size(); ++row) {
      float sum = 0;
      for (size_t i = row - row % block; i < row - row % block + block; ++i) {
        const size_t tiled = i / 16 % 3 * 32 + i / 48 * 16 + i % 16;
        const int parity = std::popcount(i & row & (block - 1)) + (i % 3 == 0 ? 1 : 0);
        sum += parity % 2 == 0 ? x[tiled] : -x[tiled];
      }
      ASSERT_FLOAT_EQ(out[row], sum / std::sqrt(static_cast<float>(block))) << block << " " << row;
    }
  }
}

TEST(HadamardTransform, AnUnfoldedRowGivesTheSameProduct) {
  const std::vector<float> row = small_integers(96, 7);
  const std::vector<float> x = small_integers(96, 5);
  Tensor folded{"row", &tensor_type(TypeId::f32), 96, 1,
                memory_source("row", {reinterpret_cast<const char*>(row.data()), 4 * row.size()})};
  folded.transform = std::make_shared<Hadamard>(every_third_negated(96, 16, {2, 3, 8}));
  std::vector<float> transformed(x.size());
  folded.transform->apply(x, transformed);
  const std::vector<float> plain = must(unfolded(folded).read_floats());
  EXPECT_EQ(std::inner_product(plain.begin(), plain.end(), x.begin(), 0.F),
            std::inner_product(row.begin(), row.end(), transformed.begin(), 0.F));
}

GgufFile seeded_gguf(const std::string& name) {
  return must(read_gguf(must(open_file(PLUMB_FIXTURES "/models/" + name))));
}

TEST(HadamardKeys, ABadOneIsNamed) {
  const auto names = [](std::vector<std::string> all) { return Value::array_of(std::move(all)); };
  const auto numbers = [](const std::vector<int32_t>& all) { return Value::array_of(all); };
  const std::tuple<const char*, std::optional<Value>, Code> cases[] = {
      {"version", {}, Code::bad_metadata},
      {"version", Value::of(1U), Code::bad_metadata},
      {"tied_output", Value::of(false), Code::bad_metadata},
      {"transform", Value::of("paley"), Code::unsupported_feature},
      {"axis", {}, Code::bad_metadata},
      {"block_size", Value::of(24U), Code::bad_metadata},
      {"block_size", Value::of(8192U), Code::limit_exceeded},
      {"sign_mode", Value::of("seeded"), Code::bad_metadata},
      {"sign_widths", numbers({64, 64}), Code::bad_metadata},
      {"sign_widths", numbers({256}), Code::bad_metadata},
      {"sign_values", numbers({1, -1}), Code::bad_metadata},
      {"sign_values", numbers(std::vector(256, 0)), Code::bad_metadata},
      {"sign_values", numbers(std::vector(257, 1)), Code::bad_metadata},
      {"weight_names", {}, Code::bad_metadata},
      {"weight_names", numbers({1}), Code::bad_metadata},
      {"weight_names", names({"blk.9.ffn_up.weight"}), Code::bad_metadata},
      {"weight_names", names({"blk.0.attn_norm.weight"}), Code::bad_metadata},
      {"weight_names", names({"blk.0.ffn_up.weight", "blk.0.ffn_up.weight"}), Code::bad_metadata},
      {"inverse_weight_names", names({"blk.0.ffn_up.weight"}), Code::bad_metadata}};
  for (const auto& [name, value, code] : cases) {
    const std::string key = std::string("prism.hadamard.") + name;
    GgufFile file = seeded_gguf("qwen35-hadamard.gguf");
    file.metadata.erase_if([&](const Metadata::Entry& entry) { return entry.key == key; });
    if (value) file.metadata.set(key, *value);
    Findings warnings;
    EXPECT_EQ(must_fail(model_from_gguf(file, warnings), code).evidence["key"].text(), key);
  }
}

TEST(HadamardKeys, AnUnknownOneIsReported) {
  GgufFile file = seeded_gguf("qwen35-hadamard.gguf");
  file.metadata.set("prism.hadamard.novelty", Value::of(2U));
  Findings warnings;
  must(model_from_gguf(file, warnings));
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_EQ(warnings[0].evidence["key"].text(), "prism.hadamard.novelty");
}

TEST(HadamardKeys, ADllamaFileGetsTheMatrixUnfolded) {
  GgufFile file = seeded_gguf("llama-f32.gguf");
  const Hadamard transform = every_third_negated(32, 16);
  write_hadamard_keys({{"blk.0.attn_q.weight", &transform}}, false, file.metadata);
  Findings warnings;
  const Model model = must(model_from_gguf(file, warnings));
  const ScratchFolder folder;
  const Conversion conversion{.type = &tensor_type(TypeId::f32), .path = folder.path("copy.m")};
  must(convert_to_dllama(model, nullptr, conversion, ignore_progress, warnings));
  const Model copy = must(must(open_model(conversion.path))->model(warnings));
  std::vector<float> expected = must(model.find({.role = Role::query})->read_floats());
  for (size_t at = 0; at < expected.size(); at += 32)
    transform.unfold(std::span(expected).subspan(at, 32));
  EXPECT_EQ(must(copy.find({.role = Role::query})->read_floats()), expected);
}

}  // namespace
}  // namespace plumb
