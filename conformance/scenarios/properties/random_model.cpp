#include "conformance/scenarios/properties/random_model.h"

#include <bit>

#include <cmath>

#include "base/json_text.h"
#include "cluster/local_placement.h"
#include "conformance/scenarios/properties/generators.h"
#include "conformance/test_support/scratch.h"
#include "load/check.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "load/synth.h"
#include "platform/file.h"
#include "runtime/engine.h"

namespace plumb {
namespace {

// Those for which config_of() can write a config.json.
constexpr std::string_view plain_architectures[] = {
    "llama", "qwen2", "qwen3", "qwen3moe", "gemma3", "phi3", "qwen35", "qwen35moe", "qwen3next"};

// Rows are whole blocks in a .m file, and need not be elsewhere.
uint64_t any_row_length(Format format) {
  return format == Format::dllama || any_in(0, 3) != 3 ? any_of({32, 64, 96, 256}) : any_in(1, 70);
}

Hyperparameters any_shape(const Architecture& architecture, Format format) {
  Hyperparameters config{.context = 64, .norm_epsilon = any_of({1e-5F, 1e-6F})};
  config.d_model = any_row_length(format);
  config.d_ffn = any_row_length(format);
  config.layers = any_in(1, 2);
  config.kv_heads = any_in(1, 2);
  config.heads = config.kv_heads * any_in(1, 3);
  config.head_size = format == Format::dllama ? 32 : 2 * any_in(1, 20);
  config.vocabulary = any_in(2, 70);
  config.rope.base = any_of({1e4F, 5e5F});
  if (architecture.attention.output_gate) {
    const uint64_t key_heads = any_in(1, 3);
    config.ssm = {.key_heads = key_heads,
                  .value_heads = key_heads * any_in(1, 3),
                  .key_size = any_in(1, 40),
                  .conv_kernel = any_in(1, 5),
                  .value_size = any_flag() ? 32 : any_in(1, 40),
                  .tiled = architecture.name != "qwen3next",
                  .layers = {any_flag(), any_flag()}};
    config.ssm.layers.resize(config.layers);
    config.d_shared = any_row_length(format);
  }
  using enum Architecture::Mixture;
  if (architecture.experts == always ||
      (architecture.experts == may && format != Format::dllama && any_flag())) {
    config.experts.count = any_in(2, 4);
    config.experts.used = any_in(1, config.experts.count);
  }
  if (const uint64_t period = architecture.global_layer_period; period != 0) {
    config.window = {any_in(1, 12), layer_pattern(config.layers, period), Rope()};
  }
  return config;
}

// Architectures with keys of their own take those of a fixture, but for the widths.
NamedShape any_shape_like_a_fixture() {
  static const std::vector<NamedShape> all = [] {
    std::vector<NamedShape> shapes;
    for (const std::string& name : list_directory(PLUMB_FIXTURES "/models")) {
      const Model model = load_model(PLUMB_FIXTURES "/models/" + name);
      if (std::ranges::count(plain_architectures, model.architecture->name) == 0)
        shapes.push_back({"", model.architecture->name, model.keys});
    }
    return shapes;
  }();
  NamedShape named = all[any_in(0, all.size() - 1)];
  Hyperparameters& keys = named.keys;
  keys.d_model = any_row_length(Format::gguf);
  if (keys.d_ffn_by_layer.empty()) keys.d_ffn = any_row_length(Format::gguf);
  if (keys.d_expert != 0) keys.d_expert = any_row_length(Format::gguf);
  named.tied = any_flag();
  return named;
}

NamedShape any_plain_shape(Format format) {
  const std::string_view name = format == Format::dllama
                                    ? any_of<std::string_view>({"llama", "qwen3", "qwen3moe"})
                                    : any_of(plain_architectures);
  return {"", name, any_shape(*find_architecture(name, Dialect::gguf), format), any_flag()};
}

Json config_of(const Model& model) {
  const Hyperparameters& config = model.keys;
  const bool is_mixtral = model.architecture->name == "llama" && config.experts.count != 0;
  Json::Object keys{
      {"model_type", is_mixtral ? "mixtral" : model.architecture->model_types.front().name},
      {"hidden_size", config.d_model},
      {"intermediate_size", config.d_ffn},
      {"moe_intermediate_size", config.d_ffn},
      {"num_hidden_layers", config.layers},
      {"num_attention_heads", config.heads},
      {"num_key_value_heads", config.kv_heads},
      {"head_dim", config.head_size},
      {"query_pre_attn_scalar", config.head_size},
      {"vocab_size", config.vocabulary},
      {"max_position_embeddings", config.context},
      {"rms_norm_eps", config.norm_epsilon},
      {"rope_theta", config.rope.base},
      {"num_experts", config.experts.count},
      {"num_experts_per_tok", config.experts.used},
      {"norm_topk_prob", true},
      {"sliding_window", config.window.size != 0 ? config.window.size : Json()},
      {"tie_word_embeddings", model.find({.role = Role::output}) == nullptr}};
  if (!model.architecture->attention.output_gate) return keys;
  Json::Array kinds;
  for (const LayerConfig& layer : model.config.layers)
    kinds.emplace_back(layer.block<DeltaNetConfig>() != nullptr ? "linear_attention"
                                                                : "full_attention");
  keys.insert(keys.end(), {{"layer_types", kinds}, {"partial_rotary_factor", 1}});
  if (config.d_shared != 0) keys.emplace_back("shared_expert_intermediate_size", config.d_shared);
  if (const auto* delta = model.config.first<DeltaNetConfig>()) {
    keys.insert(keys.end(), {{"linear_num_key_heads", delta->key_heads},
                             {"linear_num_value_heads", delta->value_heads},
                             {"linear_key_head_dim", delta->key_size},
                             {"linear_value_head_dim", delta->value_size()},
                             {"linear_conv_kernel_dim", delta->conv_kernel}});
  }
  return keys;
}

// Norm weights lie between 0.5 and 2, where subtracting 1 is exact, and decay rates are -1.
float as_stored(float value, Storage::Values values) {
  if (values == Storage::Values::log_of_negated) return std::log(-value);
  return values == Storage::Values::minus_one ? value - 1 : value;
}

std::vector<StoredTensor> hugging_face_tensors(const Model& model, const TensorType& type) {
  const Dialect dialect = Dialect::hugging_face;
  std::vector<TensorSpec> specs = model.stored_specs();
  std::erase_if(specs, [&](const TensorSpec& spec) { return model.find(spec.key) == nullptr; });
  const Fusions usual =
      fusions_in_use(model.architecture->fusions, specs, dialect, [](auto) { return false; });
  std::vector<StoredTensor> tensors;
  for (const FusedTensor& fused : fused_tensors(specs, dialect, usual)) {
    std::vector<float> values;
    for (const TensorSpec& spec : fused.specs)
      values.resize(values.size() + spec.rows * spec.columns);
    const std::vector<FusedTensor::Place> places = fused.places(dialect);
    for (size_t i = 0; i < places.size(); ++i) {
      const TensorSpec& spec = fused.specs[i];
      const std::vector<float> own = must(model.find(spec.key)->read_floats());
      for (size_t at = 0; at < own.size(); ++at) {
        const uint64_t row = places[i].first_row + places[i].order.place(at / spec.columns);
        values[row * spec.columns + spec.hugging_face.columns.place(at % spec.columns)] =
            as_stored(own[at], spec.hugging_face.values);
      }
    }
    std::string bytes(type.bytes_for(values.size()), '\0');
    type.coding->encode(values, reinterpret_cast<std::byte*>(bytes.data()));
    tensors.push_back(tensor_of(fused.name, type, fused.sizes(dialect), std::move(bytes)));
  }
  return tensors;
}

}  // namespace

Format any_format() { return any_of({Format::gguf, Format::dllama, Format::safetensors}); }

Model any_model(Format format) {
  const NamedShape named = format == Format::gguf && any_in(0, 2) != 0 ? any_shape_like_a_fixture()
                                                                       : any_plain_shape(format);
  Model model = synthetic_model(named, any_seed());
  for (auto& [key, tensor] : model.tensors) {
    if (key.role == Role::decay_rate) tensor.source = seeded_weights(tensor.rows, 0, -1, 0);
  }
  RC_LOG() << to_json_text(config_of(model)) << "\n";
  return model;
}

const TensorType& any_weight_type(Format format) {
  if (format == Format::dllama) return tensor_type(any_of(dllama::weight_types));
  return any_type([&](const TensorType& type) {
    return type.writable() && (format == Format::gguf || !type.quantized());
  });
}

std::vector<TokenId> any_prompt(const Model& model) {
  std::vector<TokenId> ids(any_in(1, 20));
  for (TokenId& id : ids) id = static_cast<TokenId>(any_in(0, model.config.vocabulary - 1));
  return ids;
}

std::string save_model(const Model& model, Format format, const TensorType& type,
                       const ScratchFolder& folder) {
  RC_LOG() << type.name << "\n";
  if (format == Format::safetensors) {
    folder.write("config.json", to_json_text(config_of(model)));
    return folder.write("model.safetensors",
                        joined(spell_safetensors(hugging_face_tensors(model, type))));
  }
  Findings warnings;
  const Conversion conversion{.type = &type,
                              .path = folder.path(format == Format::gguf ? "m.gguf" : "m.m")};
  if (format == Format::dllama) {
    must(convert_to_dllama(model, nullptr, conversion, ignore_progress, warnings));
  } else {
    const Metadata keys = must(describe_for_gguf(model, nullptr, warnings));
    must(convert_to_gguf(model, keys, conversion, ignore_progress, warnings));
  }
  return conversion.path;
}

std::string save_any_model(Format format, const ScratchFolder& folder) {
  const Model model = any_model(format);
  return save_model(model, format, any_weight_type(format), folder);
}

Pieces spell_safetensors(const std::vector<StoredTensor>& tensors,
                         const std::map<size_t, uint64_t>& gaps) {
  Json::Object entries;
  Pieces data;
  uint64_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    if (gaps.contains(entries.size())) end += gaps.at(entries.size());
    entries.emplace_back(
        tensor.name,
        Json::Object{{"dtype", tensor.type->name},
                     {"shape", Json::Array(tensor.sizes.rbegin(), tensor.sizes.rend())},
                     {"data_offsets", Json::Array{end, end + tensor.bytes.size()}}});
    data[end] = content_of(tensor);
    end += tensor.bytes.size();
  }
  const std::string header = to_json_text(entries);
  Pieces pieces = {{0, raw<uint64_t>(header.size()) + header}};
  for (auto& [offset, bytes] : data) pieces[pieces[0].size() + offset] = std::move(bytes);
  return pieces;
}

StoredTensor tensor_of(std::string name, const TensorType& type, std::vector<uint64_t> sizes,
                       std::string bytes) {
  const Range all{0, bytes.size()};
  return {std::move(name), "", &type, std::move(sizes), memory_source("", std::move(bytes)), all};
}

Model load_model(const std::string& path) {
  Findings warnings;
  return must(checked_model(*must(open_model(path)), warnings));
}

Result<std::vector<uint32_t>> logit_bits(const Model& model, std::span<const TokenId> ids,
                                         const PlacementRequest& request) {
  Findings warnings;
  const Placement placement = TRY(choose_placement(model, request, {ids.size()}, warnings));
  const auto engine = TRY(Engine::create(model, placement));
  std::vector<uint32_t> bits;
  TRY(engine->evaluate_all(ids, 0, [&](uint64_t, std::span<const float> logits) {
    std::ranges::transform(logits, std::back_inserter(bits), std::bit_cast<uint32_t, float>);
    return Status();
  }));
  return bits;
}

}  // namespace plumb
