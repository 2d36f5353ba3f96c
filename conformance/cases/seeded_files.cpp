#include "conformance/cases/seeded_files.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "base/random.h"
#include "formats/gguf_writer.h"
#include "load/open_model.h"
#include "load/synth.h"
#include "platform/file.h"

namespace plumb {
namespace {

Status write_gguf_file(const std::string& path, const Metadata& metadata,
                       std::span<const OutgoingTensor> tensors) {
  const auto file = TRY(create_output(path, gguf_bytes(metadata, tensors)));
  TRY(write_gguf(*file, metadata, tensors));
  return file->commit();
}

OutgoingTensor copied(std::string name, const TensorType& type, std::vector<uint64_t> sizes,
                      const SourcePtr& source, Range bytes) {
  return {std::move(name), &type, std::move(sizes), [=](ByteSink& out) -> Status {
            std::vector<std::byte> content(bytes.size());
            TRY(source->read_at(bytes.begin, content));
            return out.write(content);
          }};
}

// Zeros but for the first and the last row. Zeros that ran through several matrices would look like
// an unfinished download.
class HollowMatrix final : public ByteSource {
 public:
  explicit HollowMatrix(const Tensor& tensor) : size_(tensor.bytes()), row_(tensor.row_bytes()) {}

  std::string name() const override { return "synthetic weights"; }
  uint64_t size() const override { return size_; }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    constexpr int small_float = 0x3A;                     // In every byte, about 0.0007.
    for (uint64_t at = 0; at < out.size(); at += row_) {  // Whole rows are read.
      const bool is_edge = offset + at == 0 || offset + at + row_ == size_;
      std::memset(&out[at], is_edge ? small_float : 0, std::min<uint64_t>(row_, out.size() - at));
    }
    return {};
  }

 private:
  uint64_t size_;
  uint64_t row_;
};

Value small_number(ValueType type, uint64_t number) {
  return {type, false, std::string(reinterpret_cast<const char*>(&number), value_type_bytes(type))};
}

}  // namespace

Model loader_model(uint64_t bytes) {
  NamedShape named = *find_named_shape("tiny");
  Hyperparameters& keys = named.keys;
  keys.layers = 2;
  const Model small = synthetic_model(named, 0);
  if (bytes != 0) {
    keys.d_ffn = 32768;
    keys.layers = 1 + divide_up(bytes, 3 * keys.d_model * keys.d_ffn * sizeof(float));
  }
  Model model = synthetic_model(named, 0);
  for (auto& [key, tensor] : model.tensors) {
    const bool is_last = key.layer + 1 == keys.layers;
    const uint64_t count = tensor.rows * tensor.columns;
    const bool is_zero = key.role == Role::query || key.role == Role::gate ||
                         key.role == Role::up || key.role == Role::down ||
                         (key.layer != 0 && !is_last);
    // What these give is multiplied by a matrix of zeros.
    const bool is_hollow = key.role == Role::key || key.role == Role::value ||
                           key.role == Role::gate || key.role == Role::up;
    if (is_zero && is_hollow) {
      tensor.source = std::make_shared<HollowMatrix>(tensor);
    } else if (is_zero) {
      tensor.source = seeded_weights(count, 0, 0, 0);
    } else if (key.role == Role::embedding) {
      tensor.source = seeded_weights(count, 0, 0, 8);
    } else {
      tensor.source = small.find({is_last ? 1U : 0U, key.role})->source;
    }
    // The embedding is large, so these have to be larger for a lost layer to show.
    if (!is_zero && key.role == Role::attention_output)
      tensor.source = seeded_weights(count, is_last ? 2 : 1, 0, 0.5F);
  }
  return model;
}

Result<Served> write_seeded(const Model& model, const std::string& stem, bool as_gguf,
                            const TensorType& type) {
  const Vocabulary vocabulary = synthetic_vocabulary_for(model);
  Served served{stem + (as_gguf ? ".gguf" : ".m"), as_gguf ? "" : stem + ".t"};
  const Conversion conversion{.type = &type, .path = served.path, .threads = 2, .sparse = true};
  Findings ignored;
  if (as_gguf) {
    Metadata metadata = TRY(describe_for_gguf(model, &vocabulary, ignored));
    // Without this key, ollama ends a Gemma's reply at token 106, which here is a letter.
    metadata.set("tokenizer.ggml.eot_token_id", Value::of(vocabulary.eos.value_or(0)));
    TRY(convert_to_gguf(model, std::move(metadata), conversion, ignore_progress, ignored));
  } else {
    TRY(convert_to_dllama(model, &vocabulary, conversion, ignore_progress, ignored));
  }
  const auto files = TRY(open_model(served.path));
  served.facts = TRY(facts_of(*files, &model));
  return served;
}

Result<std::vector<std::string>> write_shards(const std::string& path, uint64_t count) {
  const SourcePtr source = TRY(open_file(path));
  const GgufFile whole = TRY(read_gguf(source));
  std::vector<std::string> paths;
  for (uint64_t part = 0; part < count; ++part) {
    Metadata metadata = part == 0 ? whole.metadata : Metadata();
    metadata.set("split.no", small_number(ValueType::u16, part));
    metadata.set("split.count", small_number(ValueType::u16, count));
    metadata.set("split.tensors.count", small_number(ValueType::i32, whole.tensors.size()));
    std::vector<OutgoingTensor> tensors;
    for (size_t i = whole.tensors.size() * part / count;
         i < whole.tensors.size() * (part + 1) / count; ++i) {
      const StoredTensor& tensor = whole.tensors[i];
      tensors.push_back(copied(tensor.name, *tensor.type, tensor.sizes, source, tensor.bytes));
    }
    paths.push_back(
        fmt::format("{}-{:05}-of-{:05}.gguf", path.substr(0, path.rfind('.')), part + 1, count));
    TRY(write_gguf_file(paths.back(), metadata, tensors));
  }
  return paths;
}

Status write_seeded_projector(const std::string& path, uint64_t width, uint64_t seed) {
  constexpr uint32_t inner = 64;
  constexpr uint32_t hidden = 128;
  constexpr uint32_t mel_bins = 128;
  constexpr uint32_t stack = 8;
  constexpr uint32_t layers = 2;
  Metadata keys;
  keys.set("general.architecture", Value::of("clip"));
  keys.set("general.type", Value::of("mmproj"));
  keys.set("clip.has_audio_encoder", Value::of(true));
  keys.set("clip.projector_type", Value::of("ultravox"));
  keys.set("clip.audio.attention.layer_norm_epsilon", Value::of(1e-5F));
  for (const auto& [key, value] : {std::pair("projection_dim", 4096U),
                                   {"embedding_length", inner},
                                   {"feed_forward_length", hidden},
                                   {"block_count", layers},
                                   {"attention.head_count", 2U},
                                   {"num_mel_bins", mel_bins},
                                   {"projector.stack_factor", stack}}) {
    keys.set(std::string("clip.audio.") + key, Value::of(value));
  }
  std::vector<OutgoingTensor> tensors;
  const auto add = [&](std::string name, std::vector<uint64_t> sizes, float mean, float deviation) {
    const SourcePtr values = seeded_weights(element_count(sizes).value(),
                                            random_bits(seed, tensors.size()), mean, deviation);
    tensors.push_back(copied(std::move(name), tensor_type(TypeId::f32), std::move(sizes), values,
                             {0, values->size()}));
  };
  const auto linear = [&](const std::string& stem, uint64_t inputs, uint64_t outputs, bool biased) {
    add(stem + ".weight", {inputs, outputs}, 0, 1 / std::sqrt(static_cast<float>(inputs)));
    if (biased) add(stem + ".bias", {outputs}, 0, 0.1F);
  };
  const auto norm = [&](const std::string& stem, uint64_t size, bool biased) {
    add(stem + ".weight", {size}, 1, 0.1F);
    if (biased) add(stem + ".bias", {size}, 0, 0.1F);
  };
  for (const auto& [stem, inputs] :
       {std::pair<std::string, uint64_t>("a.conv1d.1", mel_bins), {"a.conv1d.2", inner}}) {
    add(stem + ".weight", {3, inputs, inner}, 0, 1 / std::sqrt(3 * static_cast<float>(inputs)));
    add(stem + ".bias", {1, inner}, 0, 0.1F);
  }
  add("a.position_embd.weight", {inner, 1500}, 0, 0.1F);
  for (uint32_t layer = 0; layer < layers; ++layer) {
    const std::string block = fmt::format("a.blk.{}.", layer);
    for (const char* name : {"ln1", "ln2"}) norm(block + name, inner, true);
    for (const std::string name : {"attn_q", "attn_k", "attn_v", "attn_out"})
      linear(block + name, inner, inner, name != "attn_k");
    linear(block + "ffn_up", inner, hidden, true);
    linear(block + "ffn_down", hidden, inner, true);
  }
  norm("a.post_ln", inner, true);
  norm("mm.a.norm_pre", uint64_t{inner} * stack, false);
  linear("mm.a.mlp.1", uint64_t{inner} * stack, hidden, false);
  norm("mm.a.norm_mid", hidden / 2, false);
  linear("mm.a.mlp.2", hidden / 2, width, false);
  return write_gguf_file(path, keys, tensors);
}

}  // namespace plumb
