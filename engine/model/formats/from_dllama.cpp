#include <fmt/core.h>

#include "model/binding.h"
#include "model/formats/dllama_settings.h"

namespace plumb {
namespace {

using dllama::Key;

Finding bad_dllama_key(const dllama::ModelFile& file, Key key, std::string_view problem) {
  return dllama::bad_key(file.header, key, problem, file.name);
}

// distributed-llama runs such a file without the setting, and so computes another model.
Finding unsupported_in_dllama(const dllama::ModelFile& file, Key key, std::string_view feature) {
  return failure(
      Code::unsupported_feature,
      fmt::format("the header asks for {}, which neither Plumbline nor distributed-llama applies",
                  feature),
      {{"file", file.name},
       {"key", dllama::key_name(key)},
       {"value", file.header[key].value_or(0)}},
      "use a GGUF or safetensors copy of the model");
}

Result<float> dllama_epsilon(const dllama::ModelFile& file) {
  for (const auto& [number, epsilon] : dllama_epsilons) {
    if (file.header[Key::norm_epsilon].value_or(5) == number) return epsilon;
  }
  return bad_dllama_key(file, Key::norm_epsilon, "is neither 5 nor 6");
}

Result<int32_t> dllama_rope_type(const dllama::ModelFile& file) {
  if (file.header[Key::architecture] != dllama::llama) return dllama::rope_of_halves;
  const int32_t type = file.header[Key::rope_type].value_or(dllama::rope_of_pairs);
  if (type >= dllama::rope_of_pairs && type <= dllama::rope_of_llama3) return type;
  return bad_dllama_key(file, Key::rope_type, "is not 0, 1 or 2");
}

Result<Rope> dllama_rope(const dllama::ModelFile& file, int32_t type, uint64_t pairs) {
  const dllama::Header& header = file.header;
  Rope rope;
  if (const auto base = header[Key::rope_base]) rope.base = static_cast<float>(*base);
  if (rope.base < 1) return bad_dllama_key(file, Key::rope_base, "is not positive");
  if (header[Key::rope_factor].value_or(1) == 1) return rope;
  if (type == dllama::rope_of_halves) {
    return unsupported_in_dllama(file, Key::rope_factor, "rope scaling with this kind of rope");
  }

  const auto number = [&](Key key) { return static_cast<double>(header[key].value_or(0)); };
  for (const Key key : {Key::rope_factor, Key::rope_low_factor, Key::rope_original_context}) {
    if (number(key) < 1) return bad_dllama_key(file, key, "is missing or not positive");
  }
  const Llama3Scaling scaling{number(Key::rope_factor), number(Key::rope_low_factor),
                              number(Key::rope_high_factor), number(Key::rope_original_context)};
  if (scaling.high_frequency_factor < scaling.low_frequency_factor) {
    return bad_dllama_key(file, Key::rope_high_factor, "is less than the low factor");
  }
  rope.divisors = llama3_divisors(rope.base, pairs, scaling);
  rope.llama3 = scaling;
  return rope;
}

Status check_dllama_activation(const dllama::ModelFile& file) {
  const int32_t activation = file.header[Key::activation].value_or(dllama::silu);
  if (activation == dllama::silu) return {};
  if (activation != dllama::gelu) return bad_dllama_key(file, Key::activation, "is not 0 or 1");
  return unsupported_in_dllama(file, Key::activation, "GELU");
}

Result<Model> describe_dllama(const dllama::ModelFile& file, Findings& warnings) {
  const dllama::Header& header = file.header;
  const Architecture* architecture = nullptr;
  for (const auto& [id, name] : dllama_architectures) {
    if (header[Key::architecture] == id) architecture = find_architecture(name, Dialect::gguf);
  }
  Hyperparameters keys;
  if (header.count(Key::experts) != 0) {
    keys.experts = {header.count(Key::experts), header.count(Key::used_experts)};
  }
  keys.d_model = header.count(Key::width);
  keys.d_ffn = header.count(keys.experts.count != 0 ? Key::expert_hidden : Key::hidden);
  keys.layers = header.count(Key::layers);
  keys.heads = header.count(Key::heads);
  keys.kv_heads = header.count(Key::kv_heads);
  keys.head_size = header.head_size();
  keys.vocabulary = header.count(Key::vocabulary);
  keys.context = header.count(Key::context);
  keys.norm_epsilon = TRY(dllama_epsilon(file));
  TRY(check_config(architecture->configure(keys), file.name));
  const int32_t rope_type = TRY(dllama_rope_type(file));
  keys.rope = TRY(dllama_rope(file, rope_type, keys.rope_pairs()));
  TRY(check_dllama_activation(file));
  if (const int32_t version = header[Key::version].value_or(0); version != 0) {
    warnings.push_back(warning(
        Code::unknown_setting, "the header has a version that Plumbline does not know",
        {{"file", file.name}, {"key", dllama::key_name(Key::version)}, {"value", version}}));
  }

  Model model =
      TRY(TensorBinder(file.tensors, file.name).bind(*architecture, keys, Dialect::gguf, warnings));
  if (rope_type == dllama::rope_of_halves) {
    for (auto& [key, tensor] : model.tensors) tensor.order = {};
  }
  return model;
}

}  // namespace

Result<Model> model_from_dllama(const dllama::ModelFile& file, Findings& warnings) {
  return sound_model(file.faults, true, warnings,
                     [&](Findings& found) { return describe_dllama(file, found); });
}

}  // namespace plumb
