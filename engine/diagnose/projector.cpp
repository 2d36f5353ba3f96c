#include "diagnose/projector.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"
#include "diagnose/model_traits.h"

namespace plumb {
namespace {

// Where the projectors of some types show their output width.
struct WidthRule {
  std::string_view types;  // Each between spaces.
  std::string_view tensor;
  size_t axis;
};

constexpr WidthRule width_rules[] = {
    {" ultravox voxtral musicflamingo glma qwen3a ", "mm.a.mlp.2.weight", 1},
    {" meralion ", "mm.a.mlp.3.weight", 1},
    {" qwen2a ", "mm.a.fc.weight", 1},
    {" mlp pixtral phi4 lfm2 kimivl kimik25 paddleocr lightonocr dots_ocr ", "mm.2.weight", 1},
    {" mlp_norm ", "mm.3.bias", 0},
    {" qwen2vl_merger qwen2.5vl_merger qwen3vl_merger ", "mm.2.bias", 0},
    {" gemma3 gemma3nv ", "mm.input_projection.weight", 0},
    {" gemma4v ", "mm.input_projection.weight", 1},
    {" gemma4a ", "mm.a.input_projection.weight", 1},
    {" idefics3 llama4 deepseekocr step3vl ", "mm.model.fc.weight", 1},
    {" internvl ", "mm.model.mlp.3.weight", 1},
    {" resampler ", "resampler.proj.weight", 0},
    {" adapter ", "adapter.linear.dense_4h_to_h.weight", 1},
    {" glm4v minicpmv4_6 ", "mm.down.weight", 1},
    {" ldpv2 ", "mm.model.peg.0.bias", 0},
};

// A file has one for images, one for audio, or both.
struct Encoder {
  std::string medium;  // "vision" or "audio", as in the keys.
  std::string type;
  const WidthRule* rule = nullptr;
  const StoredTensor* output = nullptr;
};

const WidthRule* width_rule_for(const InspectedModel& projector, const Encoder& encoder) {
  std::string type = encoder.type;
  if (type == "qwen2.5o") type = encoder.medium == "audio" ? "qwen2a" : "qwen2.5vl_merger";
  if (type == "mlp" && tensor_named(projector, "mm.3.weight") != nullptr) type = "mlp_norm";
  const auto* rule = std::ranges::find_if(width_rules, [&](const WidthRule& candidate) {
    return candidate.types.find(" " + type + " ") != std::string_view::npos;
  });
  return rule == std::end(width_rules) ? nullptr : rule;
}

std::vector<Encoder> encoders_of(const InspectedModel& projector) {
  const auto is_set = [&](const std::string& key) {
    const Value* value = projector.gguf->metadata.find(key);
    return value != nullptr && value->boolean() == true;
  };
  std::vector<Encoder> encoders;
  for (const std::string medium : {"vision", "audio"}) {
    if (!is_set("clip.has_" + medium + "_encoder")) continue;
    Encoder encoder{medium, std::string(gguf_text(projector, "clip.projector_type"))};
    if (encoder.type.empty()) {
      encoder.type = gguf_text(projector, "clip." + medium + ".projector_type");
    }
    // The first LLaVA files are older than the key.
    if (encoder.type.empty() && is_set("clip.has_llava_projector")) encoder.type = "mlp";
    encoder.rule = width_rule_for(projector, encoder);
    if (encoder.rule != nullptr) encoder.output = tensor_named(projector, encoder.rule->tensor);
    encoders.push_back(std::move(encoder));
  }
  return encoders;
}

// The names "PREFIX<layer>.<rest>", as the layers that have each rest.
std::map<std::string_view, std::set<uint64_t>> layers_by_part(const InspectedModel& projector,
                                                              std::string_view prefix) {
  std::map<std::string_view, std::set<uint64_t>> parts;
  for (const StoredTensor& tensor : projector.tensors) {
    if (!tensor.name.starts_with(prefix)) continue;
    const std::string_view rest = std::string_view(tensor.name).substr(prefix.size());
    const size_t dot = rest.find('.');
    const auto layer = parse_count(rest.substr(0, dot));
    if (layer && dot != std::string_view::npos) parts[rest.substr(dot + 1)].insert(*layer);
  }
  return parts;
}

uint64_t deepstack_layers_of(const InspectedModel& projector, const Encoder& encoder) {
  if (encoder.type != "qwen3vl_merger") return 0;
  std::set<uint64_t> all;
  for (auto& [part, layers] : layers_by_part(projector, "v.deepstack.")) all.merge(layers);
  return all.size();
}

// The layers of an encoder are alike, so a tensor that all but one have is missing from that one.
void find_layer_gaps(const InspectedModel& projector, const Encoder& encoder,
                     std::vector<std::string>& missing) {
  const auto count = gguf_count(projector, "clip." + encoder.medium + ".block_count");
  if (!count || *count < 3 || encoder.type == "gemma3nv") return;  // That one is a MobileNet.
  const std::string prefix = encoder.medium.substr(0, 1) + ".blk.";
  const auto parts = layers_by_part(projector, prefix);
  // Some converters drop the last layer, which LLaVA does not use, and still count it.
  const bool has_last = std::ranges::any_of(
      parts, [&](const auto& part) { return part.second.contains(*count - 1); });
  for (const auto& [part, layers] : parts) {
    if (layers.size() != *count - 1) continue;
    uint64_t gap = 0;
    while (layers.contains(gap)) ++gap;
    if (has_last || gap != *count - 1) missing.push_back(fmt::format("{}{}.{}", prefix, gap, part));
  }
}

void check_encoder(const InspectedModel& projector, const Encoder& encoder, Findings& found) {
  if (encoder.type.empty()) {
    found.push_back(failure(Code::bad_metadata, "the projector does not say of which type it is",
                            {{"file", projector.name}, {"key", "clip.projector_type"}},
                            "download or convert the projector again"));
    return;
  }
  Evidence evidence = {{"file", projector.name}, {"projector_type", shortened(encoder.type, 80)}};
  if (encoder.rule == nullptr) {
    found.push_back(note(Code::unsupported_feature,
                         "we do not know this type of projector, so its width is not checked",
                         std::move(evidence), "use it with the model that it was published with"));
    return;
  }
  std::vector<std::string> missing;
  if (encoder.output == nullptr) missing.emplace_back(encoder.rule->tensor);
  find_layer_gaps(projector, encoder, missing);
  if (missing.empty() || !projector.complete) return;
  evidence.insert(evidence.end(), {{"tensor", missing[0]}, {"count", missing.size()}});
  found.push_back(failure(Code::missing_tensor, "the projector lacks the tensor " + missing[0],
                          std::move(evidence), "download or convert the projector again"));
}

void compare_widths(const InspectedModel& model, const InspectedModel& projector,
                    const Encoder& encoder, Findings& found) {
  const ModelTraits traits = traits_of(model);
  const uint64_t one_vector = axis_size(*encoder.output, encoder.rule->axis);
  const uint64_t deepstack = deepstack_layers_of(projector, encoder);
  const auto given = checked_multiply(one_vector, 1 + deepstack);
  const auto taken = checked_multiply(traits.width, 1 + traits.deepstack_layers);
  if (traits.width == 0 || !given || !taken) return;
  Evidence evidence = {{"projector", projector.name},    {"model", model.name},
                       {"projector_type", encoder.type}, {"tensor", encoder.output->name},
                       {"projector_width", *given},      {"model_width", *taken}};
  if (deepstack != 0 || traits.deepstack_layers != 0) {
    evidence.insert(evidence.end(), {{"tensor_width", one_vector},
                                     {"projector_deepstack_layers", deepstack},
                                     {"model_deepstack_layers", traits.deepstack_layers}});
  }
  if (*given != *taken) {
    std::string message = fmt::format(
        "the projector gives vectors of width {}, and the model takes {}", *given, *taken);
    if (deepstack != traits.deepstack_layers) {
      message += fmt::format(": the projector has {} deepstack layers, and the model {}", deepstack,
                             traits.deepstack_layers);
    }
    found.push_back(failure(Code::projector_mismatch, std::move(message), std::move(evidence)));
    return;
  }
  const std::string key = "clip." + encoder.medium + ".projection_dim";
  const uint64_t stated = gguf_count(projector, key).value_or(0);
  if (stated == 0 || stated == one_vector || stated == *given) return;
  evidence.insert(evidence.end(), {{"key", key}, {"projection_dim", stated}});
  found.push_back(note(
      Code::refused_elsewhere,
      fmt::format("the pair is good: {} gives the model's width of {}. The key {} says {}, but it "
                  "is stale, and an engine that trusts it will see a mismatch",
                  encoder.output->name, *taken, key, stated),
      std::move(evidence),
      "keep both files; if an engine refuses them or dies while loading them, the engine is at "
      "fault: update it, and if that does not help, send its makers this output"));
}

}  // namespace

Findings check_projector(const InspectedModel& projector) {
  if (gguf_text(projector, gguf_architecture_key) != "clip") {
    return {note(Code::unsupported_feature,
                 "the projector is not in llama.cpp's form, so its width is not checked",
                 {{"file", projector.name}}, "use it with the engine that it was made for")};
  }
  const std::vector<Encoder> encoders = encoders_of(projector);
  if (encoders.empty()) {
    return {failure(
        Code::bad_metadata, "the projector declares no encoder, for images or for audio",
        {{"file", projector.name}, {"key", "clip.has_vision_encoder or clip.has_audio_encoder"}},
        "download or convert the projector again")};
  }
  Findings found;
  for (const Encoder& encoder : encoders) check_encoder(projector, encoder, found);
  return found;
}

Findings check_projector_pair(const InspectedModel& model, const InspectedModel& projector) {
  Findings found;
  for (const Encoder& encoder : encoders_of(projector)) {
    if (encoder.output != nullptr) compare_widths(model, projector, encoder, found);
  }
  // A second encoder would only repeat the first, and a pair with an error is not good.
  const auto error = std::ranges::find(found, Severity::error, &Finding::severity);
  if (error != found.end()) return {*error};
  return found;
}

}  // namespace plumb
