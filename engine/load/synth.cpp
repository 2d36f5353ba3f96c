#include "load/synth.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/random.h"
#include "base/strings.h"
#include "quant/seeded_blocks.h"
#include "tokenizer/byte_alphabet.h"
#include "tokenizer/piece_spelling.h"

namespace plumb {
namespace {

// Nearly normal values: each is the sum of four random bytes, shifted and scaled.
class SeededWeights final : public ByteSource {
 public:
  SeededWeights(uint64_t count, uint64_t seed, float mean, float deviation)
      : count_(count), seed_(seed), mean_(mean), step_(deviation / deviation_of_sum) {}

  std::string name() const override { return "synthetic weights"; }
  uint64_t size() const override { return count_ * sizeof(float); }

  // Tensors read whole values only.
  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    if (mean_ == 0 && step_ == 0) {
      std::memset(out.data(), 0, out.size());
      return {};
    }
    const uint64_t seed = seed_;
    for (size_t i = 0; i < out.size() / sizeof(float); ++i) {
      const uint64_t bytes = random_bits(seed, offset / sizeof(float) + i) & 0x00FF00FF00FF00FF;
      const uint64_t pairs = bytes + (bytes >> 32);
      const auto sum = static_cast<int>((pairs + (pairs >> 16)) & 0xFFFF);
      const float value = mean_ + step_ * static_cast<float>(sum - mean_of_sum);
      std::memcpy(&out[i * sizeof(float)], &value, sizeof(value));
    }
    return {};
  }

 private:
  static constexpr int mean_of_sum = 510;
  static constexpr float deviation_of_sum = 147.8F;

  uint64_t count_;
  uint64_t seed_;
  float mean_;
  float step_;
};

class SeededCodes final : public ByteSource {
 public:
  SeededCodes(const Tensor& tensor, uint64_t seed)
      : blocks_(*tensor.type, seed, 1 / std::sqrt(static_cast<double>(tensor.columns))),
        block_bytes_(tensor.type->block_bytes),
        size_(tensor.bytes()) {}

  std::string name() const override { return "synthetic weights"; }
  uint64_t size() const override { return size_; }

  // Tensors read whole blocks only.
  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    blocks_.fill(offset / block_bytes_, out);
    return {};
  }

 private:
  SeededBlocks blocks_;
  uint64_t block_bytes_;
  uint64_t size_;
};

std::string letters_and_digits(std::string_view name) {
  std::string plain = lower_case(name);
  std::erase_if(plain, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
  return plain;
}

Rope llama3_rope(uint64_t head_size, double factor) {
  constexpr float base = 500000;
  const Llama3Scaling scaling{factor, 1, 4, 8192};
  return {base, llama3_divisors(base, head_size / 2, scaling), scaling};
}

Hyperparameters with_experts(Hyperparameters keys, uint64_t count, uint64_t used,
                             uint64_t d_shared = 0) {
  keys.d_shared = d_shared;
  keys.experts = {count, used};
  return keys;
}

Hyperparameters with_window(Hyperparameters keys, uint64_t size, uint64_t period) {
  keys.window = {size, layer_pattern(keys.layers, period)};
  if (period != 0) keys.window.rope = Rope();
  return keys;
}

Hyperparameters like_qwen35(Hyperparameters keys, uint64_t value_heads) {
  keys.unrotated = keys.head_size * 3 / 4;
  keys.ssm = {.key_heads = 16,
              .value_heads = value_heads,
              .key_size = 128,
              .conv_kernel = 4,
              .value_size = 128,
              .tiled = true,
              .layers = layer_pattern(keys.layers, 4)};
  return keys;
}

Hyperparameters like_gemma4_e2b(Hyperparameters keys) {
  keys = with_window(std::move(keys), 512, 5);
  keys.rope.divisors.assign(keys.head_size / 8, 1);
  keys.rope.divisors.resize(keys.head_size / 2, 1e30F);
  keys.own_score_scale = 1;
  keys.logit_cap = 30;
  keys.sliding_head_size = 256;
  keys.kv_shared_layers = 20;
  keys.layer_input_size = 256;
  keys.d_ffn_by_layer.assign(keys.layers - keys.kv_shared_layers, keys.d_ffn);
  keys.d_ffn_by_layer.resize(keys.layers, 2 * keys.d_ffn);
  return keys;
}

Hyperparameters like_gpt_oss(Hyperparameters keys, uint64_t experts) {
  keys.rope = {
      .base = 150000, .original_context = 4096, .factor = 32, .yarn = true, .truncate = false};
  keys.window = {128, layer_pattern(keys.layers, 2)};
  return with_experts(std::move(keys), experts, 4);
}

Hyperparameters like_lfm2(Hyperparameters keys, std::initializer_list<size_t> attention_layers) {
  keys.ssm = {.conv_kernel = 3, .layers = std::vector(keys.layers, true)};
  for (const size_t layer : attention_layers) keys.ssm.layers[layer] = false;
  return keys;
}

// Matrices and filters preserve the variance of their input, and norm weights lie near 1. A
// recurrent state fades over some tens of tokens.
SourcePtr seeded_weights_for(const TensorSpec& spec, uint64_t seed) {
  const uint64_t count = spec.columns * spec.rows;
  if (spec.key.role == Role::decay_rate) return seeded_weights(count, seed, -0.05F, 0.01F);
  if (spec.kind == TensorKind::ids) return seeded_weights(count, seed, 0, 0);
  if (spec.is_matrix() || spec.kind == TensorKind::filter)
    return seeded_weights(count, seed, 0, 1 / std::sqrt(static_cast<float>(spec.columns)));
  return seeded_weights(count, seed, spec.kind == TensorKind::norm ? 1 : 0, 0.1F);
}

}  // namespace

std::span<const NamedShape> named_shapes() {
  // clang-format off
  static const NamedShape table[] = {
    //                         d_model d_ffn layers heads kv head  vocabulary context epsilon
    {"llama-3.2-1b",   "llama", {2048,  8192,  16,   32,  8,  64,  128256, 131072, 1e-5F, llama3_rope(64, 32)}, true},
    {"llama-3.2-3b",   "llama", {3072,  8192,  28,   24,  8, 128,  128256, 131072, 1e-5F, llama3_rope(128, 32)}, true},
    {"llama-3.1-8b",   "llama", {4096, 14336,  32,   32,  8, 128,  128256, 131072, 1e-5F, llama3_rope(128, 8)}},
    {"llama-2-7b",     "llama", {4096, 11008,  32,   32, 32, 128,   32000,   4096, 1e-5F}},
    {"tinyllama-1.1b", "llama", {2048,  5632,  22,   32,  4,  64,   32000,   2048, 1e-5F}},
    {"smollm2-135m",   "llama", { 576,  1536,  30,    9,  3,  64,   49152,   8192, 1e-5F, {100000}}, true},
    {"mistral-7b",     "llama", {4096, 14336,  32,   32,  8, 128,   32768,  32768, 1e-5F, {1e6}}},
    {"qwen2.5-0.5b",   "qwen2", { 896,  4864,  24,   14,  2,  64,  151936,  32768, 1e-6F, {1e6}}, true},
    {"qwen3-0.6b",     "qwen3", {1024,  3072,  28,   16,  8, 128,  151936,  40960, 1e-6F, {1e6}}, true},
    {"qwen3-1.7b",     "qwen3", {2048,  6144,  28,   16,  8, 128,  151936,  40960, 1e-6F, {1e6}}, true},
    {"qwen3-30b-a3b",  "qwen3moe", with_experts({2048, 768, 48, 32, 4, 128, 151936, 40960, 1e-6F, {1e6}}, 128, 8)},
    {"qwen3.5-2b",     "qwen35", like_qwen35({2048, 6144, 24, 8, 2, 256, 248320, 262144, 1e-6F, {1e7}}, 16), true},
    {"qwen3.5-35b-a3b", "qwen35moe", with_experts(like_qwen35({2048, 512, 40, 16, 2, 256, 248320, 262144, 1e-6F, {1e7}}, 32), 256, 8, 512)},
    {"bonsai-27b",     "qwen35", like_qwen35({5120, 17408, 64, 24, 4, 256, 248320, 262144, 1e-6F, {1e7}}, 48)},
    {"gemma-3-1b",     "gemma3", with_window({1152, 6912, 26, 4, 1, 256, 262144, 32768, 1e-6F, {1e6}}, 512, 6), true},
    {"gemma-4-e2b",    "gemma4", like_gemma4_e2b({1536, 6144, 35, 8, 1, 512, 262144, 131072, 1e-6F, {1e6}}), true},
    {"gpt-oss-20b",    "gpt-oss", like_gpt_oss({2880, 2880, 24, 64, 8, 64, 201088, 131072, 1e-5F}, 32)},
    {"gpt-oss-120b",   "gpt-oss", like_gpt_oss({2880, 2880, 36, 64, 8, 64, 201088, 131072, 1e-5F}, 128)},
    {"lfm2-1.2b",      "lfm2",  like_lfm2({2048, 8192, 16, 32, 8, 64, 65536, 128000, 1e-5F, {1e6}}, {2, 5, 8, 10, 12, 14}), true},
    {"phi-3-mini",     "phi3",  with_window({3072, 8192, 32, 32, 32, 96, 32064, 4096, 1e-5F}, 2047, 0)},
    {"tiny",           "llama", { 256,   768,   4,    8,  2,  32,    1024,   2048, 1e-5F}},
  };
  // clang-format on
  return table;
}

const NamedShape* find_named_shape(std::string_view name) {
  const std::string wanted = letters_and_digits(name);
  std::vector<const NamedShape*> started;
  for (const NamedShape& named : named_shapes()) {
    const std::string known = letters_and_digits(named.name);
    if (known == wanted) return &named;
    if (known.starts_with(wanted)) started.push_back(&named);
  }
  return started.size() == 1 ? started[0] : nullptr;
}

SourcePtr seeded_weights(uint64_t count, uint64_t seed, float mean, float deviation) {
  return std::make_shared<SeededWeights>(count, seed, mean, deviation);
}

Model synthetic_model(const NamedShape& named, uint64_t seed) {
  const Architecture* architecture = find_architecture(named.architecture, Dialect::gguf);
  Model model = Model::of(*architecture, named.keys);
  for (const TensorSpec& spec : model.stored_specs()) {
    if (spec.required || (spec.key.role == Role::output && !named.tied))
      seed_tensor(model, spec, seed);
  }
  return model;
}

void seed_tensor(Model& model, const TensorSpec& spec, uint64_t seed) {
  model.tensors.emplace(
      spec.key, Tensor{spec.name(Dialect::gguf), &tensor_type(TypeId::f32), spec.columns, spec.rows,
                       seeded_weights_for(spec, random_bits(seed, model.tensors.size()))});
}

void seed_unencodable(Model& model, const Conversion& conversion, uint64_t seed) {
  uint64_t index = 0;
  for (const TensorSpec& spec : model.stored_specs()) {
    if (model.find(spec.key) == nullptr) continue;
    const TensorType& type = stored_type(model, spec, conversion);
    if (type.writable()) continue;
    Tensor& tensor = model.tensors.at(spec.key);
    tensor.type = &type;
    tensor.source = std::make_shared<SeededCodes>(tensor, random_bits(seed, index++));
  }
}

Vocabulary synthetic_vocabulary(uint64_t size) {
  Vocabulary vocabulary;
  std::vector<std::string>& tokens = vocabulary.tokens;
  for (int byte = 0; byte < 256; ++byte) {
    tokens.push_back(spelled(std::string(1, static_cast<char>(byte))));
  }
  // Each letter, and then each word made here, grows by every letter in turn.
  for (size_t stem = 'a'; tokens.size() + 2 < size; stem = stem == 'z' ? 256 : stem + 1) {
    for (char letter = 'a'; letter <= 'z' && tokens.size() + 2 < size; ++letter) {
      vocabulary.merges.push_back(tokens[stem] + ' ' + letter);
      tokens.push_back(tokens[stem] + letter);
    }
  }
  vocabulary.kinds.assign(tokens.size(), TokenKind::normal);
  vocabulary.bos = static_cast<TokenId>(tokens.size());
  vocabulary.eos = *vocabulary.bos + 1;
  tokens.insert(tokens.end(), {"<|begin_of_text|>", "<|end_of_text|>"});
  vocabulary.kinds.resize(tokens.size(), TokenKind::control);
  vocabulary.stop_tokens = {*vocabulary.eos};
  vocabulary.pre_tokenizer = "llama-bpe";
  vocabulary.add_bos = true;
  return vocabulary;
}

Vocabulary synthetic_vocabulary_for(const Model& model) {
  Vocabulary vocabulary = synthetic_vocabulary(model.config.vocabulary);
  if (model.architecture->name != gemma4_tokenizer_name) return vocabulary;
  for (int byte = 0; byte < 256; ++byte) {
    if (byte < '!' || byte > '~')
      vocabulary.tokens[byte] = byte_token_name(static_cast<uint8_t>(byte));
  }
  vocabulary.tokens[' '] = "▁";
  vocabulary.tokens['\n'] = "\n";
  mark_byte_tokens(vocabulary);
  vocabulary.model = TokenModel::sentence_piece;
  vocabulary.pre_tokenizer = gemma4_tokenizer_name;
  vocabulary.rules = TextRules();
  return vocabulary;
}

}  // namespace plumb
