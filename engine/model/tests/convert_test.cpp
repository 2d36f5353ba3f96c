// Writing GGUF files, from stored models and from synthetic ones.

#include "load/convert.h"

#include <cmath>

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "load/open_model.h"
#include "load/synth.h"
#include "platform/file.h"

namespace plumb {
namespace {

class Convert : public testing::Test {
 protected:
  Model load(const std::string& from) { return must(must(open_model(from))->model(warnings)); }
  Model fixture(const std::string& name) { return load(PLUMB_FIXTURES "/models/" + name); }

  Result<uint64_t> write(const Model& model, TypeId type, size_t threads = 2,
                         const TensorType* output_type = nullptr) {
    return convert_to_gguf(model, must(describe_for_gguf(model, nullptr, warnings)),
                           {&tensor_type(type), output_type, path, threads}, ignore_progress,
                           warnings);
  }

  std::string bytes_after(const Model& model, TypeId type, size_t threads = 2) {
    const uint64_t size = must(write(model, type, threads));
    std::string bytes = file_bytes(path);
    EXPECT_EQ(bytes.size(), size);
    return bytes;
  }

  static void expect_same_model(const Model& copy, const Model& model) {
    const auto numbers = [](const Hyperparameters& s) {
      return std::tuple(s.d_model, s.d_ffn, s.layers, s.heads, s.kv_heads, s.head_size,
                        s.vocabulary, s.context, s.norm_epsilon, s.rope.base, s.rope.divisors);
    };
    EXPECT_TRUE(numbers(copy.keys) == numbers(model.keys));
    ASSERT_EQ(copy.tensors.size(), model.tensors.size());
    for (const auto& [key, tensor] : model.tensors) {
      EXPECT_TRUE(must(copy.tensors.at(key).read_floats()) == must(tensor.read_floats()))
          << tensor.name;
    }
  }

  // One layer, whose embedding takes one thread two batches.
  static NamedShape small_shape() {
    return {"small", "llama", {96, 64, 1, 4, 2, 24, 6000, 64, 1e-5F}};
  }

  ScratchFolder folder;
  std::string path = folder.path("out.gguf");
  Findings warnings;
};

TEST_F(Convert, ALosslessTypeGivesTheSameModel) {
  const std::pair<const char*, TypeId> cases[] = {
      {"llama3-bf16", TypeId::bf16},     {"llama3-bf16", TypeId::f32},
      {"llama-odd-f16", TypeId::f16},    {"llama-q8_0.gguf", TypeId::q8_0},
      {"llama3-q4_0.gguf", TypeId::f32},
  };
  for (const auto& [name, type] : cases) {
    SCOPED_TRACE(name);
    const Model model = fixture(name);
    must(write(model, type));
    expect_same_model(load(path), model);
  }
  EXPECT_TRUE(warnings.empty());
}

TEST_F(Convert, InterleavesTheHalvesOfEachQueryHead) {
  const Model model = fixture("llama-odd-f16");
  must(write(model, TypeId::f32));
  const Model copy = load(path);
  for (const Part part : {Part::weight, Part::bias}) {
    const Tensor& original = model.tensors.at({1, Role::query, part});
    const Tensor& reordered = copy.tensors.at({1, Role::query, part});
    Tensor as_stored = reordered;
    as_stored.order = {};
    // Heads have 24 rows, so the second one's halves start at 24 and 36.
    EXPECT_EQ(must(as_stored.read_floats({25, 26})), must(original.read_floats({36, 37})));
    EXPECT_EQ(must(as_stored.read_floats({26, 27})), must(original.read_floats({25, 26})));
    EXPECT_EQ(must(reordered.read_floats({13, 50})), must(original.read_floats({13, 50})));
  }
}

TEST_F(Convert, ChoosesATypeForEachTensor) {
  const auto type_of = [&](Role role) { return load(path).tensors.at({.role = role}).type->name; };
  const TensorType* output_type = &tensor_type(TypeId::q8_0);
  must(write(fixture("llama3-bf16"), TypeId::q4_0, 1, output_type));
  EXPECT_EQ(type_of(Role::embedding), "Q8_0");  // Tied, so it makes the logits.
  EXPECT_EQ(type_of(Role::gate), "Q4_0");
  EXPECT_EQ(type_of(Role::ffn_norm), "F32");
  must(write(synthetic_model(small_shape(), 1), TypeId::q4_0, 1, output_type));
  EXPECT_EQ(type_of(Role::embedding), "Q4_0");
  EXPECT_EQ(type_of(Role::output), "Q8_0");
  EXPECT_TRUE(warnings.empty());

  must(write(fixture("llama-odd-f16"), TypeId::q4_0));
  EXPECT_EQ(type_of(Role::gate), "F16");
  EXPECT_EQ(type_of(Role::attention_output), "Q4_0");
  ASSERT_EQ(warnings.size(), 1U);
  const Finding finding = must_fail(Status(warnings[0]), Code::tensor_type_changed);
  EXPECT_EQ(finding.evidence["count"].count(), 2U + 2 * 6);
}

TEST_F(Convert, MayOverwriteItsInput) {
  const Model model = fixture("llama3-bf16");
  must(write(model, TypeId::f32));
  must(write(load(path), TypeId::bf16));
  expect_same_model(load(path), model);
}

TEST_F(Convert, NonFiniteWeightsLeaveNoFile) {
  Model model = synthetic_model(small_shape(), 1);
  Tensor& down = model.tensors.at({.role = Role::down});
  std::vector<float> values = must(down.read_floats());
  const std::pair<float, TypeId> cases[] = {
      {NAN, TypeId::f32}, {NAN, TypeId::q4_0}, {-INFINITY, TypeId::q8_0}, {1e5F, TypeId::f16}};
  for (const auto& [value, type] : cases) {
    values.back() = value;
    down.source = memory_source("damaged", {reinterpret_cast<char*>(values.data()), down.bytes()});
    const Finding finding = must_fail(write(model, type), Code::non_finite_weights);
    EXPECT_EQ(finding.evidence["tensor"].text(), "blk.0.ffn_down.weight");
    EXPECT_TRUE(list_directory(folder.path()).empty());
  }
}

using Synth = Convert;

TEST_F(Synth, BytesDependOnTheSeedAlone) {
  const std::string bytes = bytes_after(synthetic_model(small_shape(), 5), TypeId::f32, 1);
  expect_same_model(load(path), synthetic_model(small_shape(), 5));
  EXPECT_TRUE(bytes_after(synthetic_model(small_shape(), 5), TypeId::f32, 3) == bytes);
  EXPECT_FALSE(bytes_after(synthetic_model(small_shape(), 6), TypeId::f32, 1) == bytes);
}

TEST_F(Synth, MatricesDifferAndKeepTheSizeOfTheirInput) {
  const Model model = synthetic_model(small_shape(), 1);
  const std::vector<float> gate = must(model.tensors.at({.role = Role::gate}).read_floats());
  EXPECT_FALSE(gate == must(model.tensors.at({.role = Role::up}).read_floats()));
  double squares = 0;
  for (const float weight : gate) squares += weight * weight;
  // A mean of n squared normals has the relative deviation sqrt(2 / n).
  EXPECT_NEAR(squares / model.keys.d_ffn, 1, 4 * std::sqrt(2.0 / gate.size()));
}

TEST_F(Synth, ShapesHaveThePublishedParameterCounts) {
  const std::pair<const char*, uint64_t> published[] = {
      {"Llama 3.2 1B", 1'235'814'400}, {"llama-3.2-3b", 3'212'749'824},
      {"llama-3.1-8b", 8'030'261'248}, {"llama2_7b", 6'738'415'616},
      {"tinyllama", 1'100'048'384},    {"SmolLM2-135M", 134'515'008},
  };
  for (const auto& [name, parameters] : published) {
    const NamedShape* named = find_named_shape(name);
    ASSERT_NE(named, nullptr) << name;
    EXPECT_EQ(synthetic_model(*named, 0).parameters(), parameters) << name;
  }
  EXPECT_NE(find_named_shape("tiny"), nullptr);
  for (const char* name : {"", "llama-3.2", "mamba"}) EXPECT_EQ(find_named_shape(name), nullptr);
}

TEST_F(Synth, TheVocabularySpellsAnyTextFromTheFile) {
  const Model model = synthetic_model(small_shape(), 1);
  const Vocabulary vocabulary = synthetic_vocabulary(model.config.vocabulary);
  must(convert_to_gguf(model, must(describe_for_gguf(model, &vocabulary, warnings)),
                       {.type = &tensor_type(TypeId::q4_0), .path = path}, ignore_progress,
                       warnings));
  EXPECT_EQ(load(path).config.vocabulary, 6000U);
  const auto tokenizer = must(open_tokenizer(*must(open_model(path)), warnings));
  const std::string text = "abc, déjà vu\n";
  const std::vector<TokenId> ids = must(tokenizer->encode(text, {}, warnings));
  EXPECT_EQ(ids.at(0), 5998U);
  EXPECT_EQ(tokenizer->piece(ids.at(1), false), "abc");
  std::string decoded;
  for (const TokenId id : ids) decoded += tokenizer->piece(id, false);
  EXPECT_EQ(decoded, text);
  EXPECT_TRUE(warnings.empty());
}

}  // namespace
}  // namespace plumb
