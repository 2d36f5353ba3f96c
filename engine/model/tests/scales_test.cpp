// Scales beside the matrices, in GGUF files and in quantized checkpoints.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/json_text.h"
#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "model/formats/quantized_checkpoint.h"
#include "model/stored_views.h"
#include "platform/file.h"
#include "quant/half.h"

namespace plumb {
namespace {

StoredTensor of_bytes(std::string name, std::string type, std::vector<uint64_t> sizes,
                      std::string bytes) {
  const uint64_t size = bytes.size();
  const TensorType* known = find_tensor_type(type);
  return {std::move(name),
          std::move(type),
          known,
          std::move(sizes),
          memory_source("file", std::move(bytes)),
          {0, size}};
}

// Byte k is first + 37k modulo `range`.
uint8_t nth_byte(uint64_t k, int first = 0, int range = 251) {
  return static_cast<uint8_t>(first + 37 * k % range);
}

StoredTensor counting(std::string name, std::string type, std::vector<uint64_t> sizes,
                      int first = 0, int range = 251) {
  std::string bytes(element_count(sizes).value(), '\0');
  for (size_t k = 0; k < bytes.size(); ++k) bytes[k] = static_cast<char>(nth_byte(k, first, range));
  return of_bytes(std::move(name), std::move(type), std::move(sizes), std::move(bytes));
}

float nth_scale(uint64_t k) { return 0.3F + 0.7F * static_cast<float>(k); }

StoredTensor f32_scales(std::string name, std::vector<uint64_t> sizes) {
  std::vector<float> values(element_count(sizes).value());
  for (size_t k = 0; k < values.size(); ++k) values[k] = nth_scale(k);
  return of_bytes(std::move(name), "F32", std::move(sizes),
                  {reinterpret_cast<const char*>(values.data()), 4 * values.size()});
}

StoredTensor fp8_codes(std::string name, std::vector<uint64_t> sizes) {
  return counting(std::move(name), "F8_E4M3", std::move(sizes), 0, 127);
}
float nth_fp8(uint64_t k) { return from_e4m3(std::byte{nth_byte(k, 0, 127)}); }

float nth_fp4(uint64_t k) {
  constexpr float magnitudes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
  const int code = nth_byte(k / 2) >> k % 2 * 4 & 15;
  return code < 8 ? magnitudes[code] : -magnitudes[code - 8];
}

// The one tensor that is left.
Result<StoredTensor> presented(const std::vector<StoredTensor>& tensors,
                               const std::string& quantization = "null") {
  const Json config = Json::Object{{"quantization_config", must(parse_json(quantization, "test"))}};
  Findings found;
  TensorBinder binder(tensors, "config.json");
  TRY(present_quantized_matrices(config, Settings(config, "config.json", found), binder));
  EXPECT_EQ(binder.names().size(), 1U);
  EXPECT_FALSE(binder.names().at(0).ends_with("_packed"));
  return *binder.find(binder.names().at(0));
}

// `value` takes the index of a weight.
template <class Value>
void expect_values(const StoredTensor& stored, std::string_view type, const Value& value) {
  EXPECT_EQ(stored.type_name, type);
  std::vector<float> expected(element_count(stored.sizes).value());
  for (size_t k = 0; k < expected.size(); ++k) expected[k] = value(k);
  const Tensor all = must(as_matrix(stored));
  EXPECT_EQ(must(all.read_floats()), expected);
  expected.erase(expected.begin(), expected.begin() + static_cast<ptrdiff_t>(all.columns));
  EXPECT_EQ(must(all.read_floats({1, all.rows})), expected);
}

const std::string in_tiles = R"({"quant_method": "fp8", "weight_block_size": [2, 32]})";

TEST(Checkpoints, Fp8TilesMayBeCutAtTheEdgesOfEachMatrix) {
  const StoredTensor stack = must(presented({fp8_codes("experts.down_proj", {80, 5, 2}),
                                             f32_scales("experts.down_proj_scale_inv", {3, 3, 2}),
                                             f32_scales("experts.down_proj_activation_scale", {2})},
                                            in_tiles));
  expect_values(stack, "F8_E4M3", [](size_t k) {
    return nth_fp8(k) * nth_scale(k / 400 * 9 + k % 400 / 160 * 3 + k % 80 / 32);
  });
  EXPECT_EQ(stack.bytes.size(), 10 * (80 + 3 * sizeof(float)));
}

TEST(Checkpoints, Fp8ScalesAreReadInEverySpelling) {
  const StoredTensor codes = fp8_codes("a.weight", {64, 4});
  const auto with = [&](const StoredTensor& scales) { return must(presented({codes, scales})); };
  expect_values(with(f32_scales("a.qscale_weight", {})), "F8_E4M3",
                [](size_t k) { return nth_fp8(k) * nth_scale(0); });
  for (const std::vector<uint64_t>& sizes : {std::vector<uint64_t>{4}, {1, 4}}) {
    expect_values(with(f32_scales("a.weight_scale", sizes)), "F8_E4M3",
                  [](size_t k) { return nth_fp8(k) * nth_scale(k / 64); });
  }
  expect_values(with(f32_scales("a.weight_scale", {1, 2, 1, 2})), "F8_E4M3",
                [](size_t k) { return nth_fp8(k) * nth_scale(k / 128 * 2 + k % 64 / 32); });
  expect_values(with(f32_scales("a.weight_scale_inv", {4, 1})), "F32",
                [](size_t k) { return nth_fp8(k) * nth_scale(k % 64 / 16); });
  for (const char* type : {"F8_E8M0", "U8"}) {
    expect_values(with(counting("a.scale", type, {2, 4}, 120, 11)), "F8_E4M3",
                  [](size_t k) { return std::ldexp(nth_fp8(k), nth_byte(k / 32, 120, 11) - 127); });
  }
  expect_values(must(presented({codes})), "F8_E4M3", nth_fp8);
}

TEST(Checkpoints, Fp4CodesKeepTheirValues) {
  expect_values(must(presented({counting("a.weight", "I8", {32, 3}),
                                counting("a.scale", "F8_E8M0", {2, 3}, 120, 11)})),
                "MXFP4",
                [](size_t k) { return std::ldexp(nth_fp4(k), nth_byte(k / 32, 120, 11) - 127); });
  const auto nvfp4 = [](size_t k) {
    return nth_fp4(k) * from_e4m3(std::byte{nth_byte(k / 16, 0, 120)});
  };
  expect_values(
      must(presented({counting("a.weight", "U8", {64, 3}),
                      counting("a.weight_scale", "F8_E4M3", {8, 3}, 0, 120),
                      f32_scales("a.weight_scale_2", {}), f32_scales("a.input_scale", {})})),
      "NVFP4", [&](size_t k) { return nvfp4(k) * nth_scale(0); });
  // Negative scales, and rows that are not whole blocks.
  expect_values(must(presented({counting("a.weight_packed", "U8", {40, 3}),
                                counting("a.weight_scale", "F8_E4M3", {5, 3}, 128, 120),
                                f32_scales("a.weight_global_scale", {1})})),
                "F32", [&](size_t k) { return -nvfp4(k) * (1 / nth_scale(0)); });
}

TEST(Checkpoints, HeadsOfAJoinedMatrixKeepTheirScales) {
  const StoredTensor joined = must(presented(
      {fp8_codes("a.weight", {64, 6}), f32_scales("a.weight_scale_inv", {2, 3})}, in_tiles));
  const auto at = [](size_t row, size_t column) {
    return nth_fp8(64 * row + column) * nth_scale(row / 2 * 2 + column / 32);
  };
  const StoredViews views;
  expect_values(must(views.rows_of_each(joined, 2, {2, 3})), "F8_E4M3",
                [&](size_t k) { return at(k / 64 * 3 + 2, k % 64); });
  expect_values(must(views.transposed(joined, 2, {0, 2})), "F32",
                [&](size_t k) { return at(k / 128 * 3 + k % 2, k % 128 / 2); });
}

TEST(Checkpoints, AMissingOrMisshapenScaleIsNamed) {
  const StoredTensor fp8 = fp8_codes("a.weight", {64, 4});
  const StoredTensor fp4 = counting("a.weight", "U8", {32, 4});
  const StoredTensor groups = counting("a.weight_scale", "F8_E4M3", {4, 4});
  const auto expect = [](const Result<StoredTensor>& result, Code code, std::string_view name) {
    EXPECT_EQ(must_fail(result, code).evidence["tensor"].text(), name);
  };
  expect(presented({fp8}, in_tiles), Code::missing_tensor, "a.weight_scale_inv");
  expect(presented({fp8, fp8_codes("b.weight", {64, 4}), f32_scales("b.weight_scale", {})}),
         Code::missing_tensor, "a.weight_scale");
  expect(presented({fp4, groups}), Code::missing_tensor, "a.weight_scale_2");
  expect(presented({fp8, f32_scales("a.weight_scale_inv", {1, 2})}, in_tiles), Code::shape_mismatch,
         "a.weight_scale_inv");
  expect(presented({fp8, f32_scales("a.scale", {3, 0})}), Code::shape_mismatch, "a.scale");
  expect(presented({fp4, counting("a.scale", "U8", {4, 4})}), Code::shape_mismatch, "a.scale");
  expect(presented({fp4, groups, f32_scales("a.weight_scale_2", {2})}), Code::shape_mismatch,
         "a.weight_scale_2");
  expect(presented({fp4, f32_scales("a.weight_scale", {1, 4})}), Code::unsupported_tensor_type,
         "a.weight");
}

TEST(Checkpoints, OtherMethodsAreRefusedByName) {
  const std::string compressed = R"({"quant_method": "compressed-tensors", )";
  const std::pair<std::string, const char*> cases[] = {
      {R"({"quant_method": "gptq"})", "gptq"},
      {R"({"bits": 4})", "unnamed"},
      {R"({"quant_method": "modelopt", "quant_algo": "W4A8_AWQ"})", "W4A8_AWQ"},
      {compressed + R"("config_groups": {"a": {"weights": {"type": "int"}}}})", "other than FP8"},
      {compressed + R"("transform_config": {"config_groups": {}}})", "transform"},
      {compressed + R"("sparsity_config": {"format": "sparse-24-bitmask"}})", "sparse"}};
  for (const auto& [config, words] : cases) {
    const Finding finding = must_fail(presented({}, config), Code::unsupported_feature);
    EXPECT_NE(finding.message.find(words), std::string::npos) << finding.message;
  }
  must_fail(presented({}, R"({"quant_method": "fp8", "weight_block_size": [128, 0]})"),
            Code::bad_metadata);
}

class GgufScales : public testing::Test {
 protected:
  void load(const std::string& name) {
    file = must(read_gguf(must(open_file(PLUMB_FIXTURES "/models/" + name))));
  }
  void set(const StoredTensor& tensor) {
    std::erase_if(file.tensors, [&](const StoredTensor& old) { return old.name == tensor.name; });
    file.tensors.push_back(tensor);
  }
  Result<Model> model() { return model_from_gguf(file, warnings); }

  GgufFile file;
  Findings warnings;
};

TEST_F(GgufScales, AMisshapenOrStrayOneIsNamed) {
  const std::tuple<const char*, uint64_t, Code> cases[] = {
      {"blk.0.attn_q.scale", 2, Code::shape_mismatch},
      {"blk.1.ffn_up_exps.scale", 3, Code::shape_mismatch},
      {"output.scale", 1, Code::unsupported_feature}};  // The output is tied.
  for (const auto& [name, count, code] : cases) {
    load("qwen3moe-nvfp4.gguf");
    set(f32_scales(name, {count}));
    EXPECT_EQ(must_fail(model(), code).evidence["tensor"].text(), name);
  }
}

TEST_F(GgufScales, ACopyInTheSameTypeHasThemInItsValues) {
  load("phi3-q8_0.gguf");
  const Model plain = must(model());
  set(f32_scales("blk.0.attn_qkv.scale", {1}));
  const ScratchFolder folder;
  const Conversion conversion{.type = &tensor_type(TypeId::q8_0), .path = folder.path("copy.gguf")};
  must(convert_to_gguf(must(model()), file.metadata, conversion, ignore_progress, warnings));
  const Model copy = must(must(open_model(conversion.path))->model(warnings));
  for (const Role role : {Role::query, Role::value}) {
    const std::vector<float> before = must(plain.find({.role = role})->read_floats());
    const std::vector<float> after = must(copy.find({.role = role})->read_floats());
    // The codes stay, and each block's scale is rounded to f16.
    for (size_t i = 0; i < before.size(); ++i)
      ASSERT_NEAR(after.at(i), before[i] * nth_scale(0), std::abs(before[i]) * 0x1p-11);
  }
}

}  // namespace
}  // namespace plumb
