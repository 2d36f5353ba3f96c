#include "diagnose/other_engines.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "diagnose/key_types.h"
#include "diagnose/model_traits.h"
#include "formats/gguf_parts.h"
#include "formats/key_patterns.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr uint64_t two_gib = uint64_t{1} << 31;
constexpr uint64_t four_gib = uint64_t{1} << 32;
constexpr const char* rewrite_fix = "for that engine, write a standard copy with plumb convert";
constexpr const char* no_remedy = "run this model with plumb, or with transformers";

struct YoungType {
  uint32_t id;
  std::string_view since;
};
constexpr YoungType young_types[] = {
    {39, "2025-08-05"}, {40, "2026-03-11"}, {41, "2026-04-06"}, {42, "2026-07-07"}};

std::string_view ollama_tensor_names(std::string_view architecture) {
  constexpr std::pair<std::string_view, std::string_view> names[] = {
      {"qwen35 qwen3next", "*.ssm_dt mtp.*"},
      {"qwen35moe", "*.ssm_dt mtp.* *.ssm_ba.weight"},
      {"gpt-oss", "*.attn_sinks *.attn_out.weight *.ffn_gate_up_exps.weight"},
      {"gemma4", "a.* *.per_expert_scale"},
      {"lfm2 lfm2moe", "output_norm.weight"},
      {"nemotron_h_moe", "*.ffn_latent_in.weight mtp.*"}};
  for (const auto& [architectures, patterns] : names) {
    if (matches_any(architectures, architecture)) return patterns;
  }
  return {};
}

class Notes {
 public:
  explicit Notes(const InspectedModel& inspected) : inspected_(inspected) {}

  Findings gather() && {
    if (inspected_.gguf != nullptr) {
      on_container(*inspected_.gguf);
      on_keys(*inspected_.gguf);
      on_ollama_dialect(*inspected_.gguf);
      on_tensors(*inspected_.gguf);
    }
    if (inspected_.gguf != nullptr && inspected_.model) {
      on_attention(*inspected_.model);
      on_shared_kv(*inspected_.model);
      on_routers(*inspected_.model);
      on_deepseek2(*inspected_.gguf, *inspected_.model);
      on_recurrent(*inspected_.gguf, *inspected_.model);
    }
    if (inspected_.dllama_file != nullptr) on_dllama(*inspected_.dllama_file);
    return std::move(notes_);
  }

 private:
  void add(std::string_view engine, std::string_view reason, const std::string& what,
           Evidence evidence, std::string fix) {
    evidence.insert(evidence.begin(),
                    {{"file", inspected_.name}, {"engine", engine}, {"reason", reason}});
    notes_.push_back(note(Code::refused_elsewhere, fmt::format("{} {}", engine, what),
                          std::move(evidence), std::move(fix)));
  }

  void add_repairable(std::string_view reason, const std::string& what, Evidence evidence = {}) {
    evidence.emplace_back("repairable", true);
    add("llama.cpp", reason, what, std::move(evidence),
        "for that engine, get a standard copy of the model");
  }

  const StoredTensor* find_tensor(bool (*wanted)(const StoredTensor&)) const {
    const auto found = std::ranges::find_if(inspected_.tensors, wanted);
    return found == inspected_.tensors.end() ? nullptr : &*found;
  }

  void on_container(const GgufFile& file) {
    if (file.version == 1) add_repairable("version", "no longer reads GGUF version 1");
    if (file.big_endian) add_repairable("byte-order", "on x86 and Arm refuses a big-endian file");
    if (!std::has_single_bit(file.alignment)) {
      add_repairable("alignment", "wants an alignment that is a power of two",
                     {{"alignment", file.alignment}});
    }
    if (!file.back_to_back && first_error(file.faults).ok()) {
      add_repairable("gaps", "wants the tensors back to back, in the order of their list");
    }
    if (file.given_part > 1 && file.complete) {
      add("llama.cpp", "part", "has to be given the first part of a split model",
          {{"part", file.given_part}}, fmt::format("give it {}", file_name(file.name)));
    }
    const auto* large =
        find_tensor([](const StoredTensor& t) { return t.source->size() >= two_gib; });
    if (large != nullptr) {
      add("llama.cpp", "32-bit-size",
          "in some Windows builds of February 2026 takes a file of 2 GiB or more for damaged "
          "(\"failed to read magic\")",
          {{"file_bytes", large->source->size()}},
          "if you see that, update it; the file's size is no fault");
    }
  }

  void on_keys(const GgufFile& file) {
    const std::string_view architecture = architecture_name(file);
    Json::Array odd;
    for (const auto& [key, value] : file.metadata.entries()) {
      if (in_standard_type(key, value, architecture)) odd.emplace_back(key);
    }
    if (!odd.empty())
      add_repairable("key-type", "wants some keys in another numeric type",
                     {{"key", odd[0]}, {"keys", odd}});
    const auto nested = std::ranges::find(file.metadata.entries(), ValueType::array,
                                          [](const auto& entry) { return entry.value.type; });
    if (nested != file.metadata.entries().end()) {
      add("llama.cpp", "nested-array", "refuses arrays of arrays", {{"key", nested->key}},
          rewrite_fix);
    }
  }

  const StoredTensor* tensor_matching(std::string_view patterns) const {
    const auto found = std::ranges::find_if(
        inspected_.tensors, [&](const StoredTensor& t) { return matches_any(patterns, t.name); });
    return found == inspected_.tensors.end() ? nullptr : &*found;
  }

  void on_ollama_dialect(const GgufFile& file) {
    const auto refuses = [&](std::string_view sign, Evidence evidence) {
      add("llama.cpp", "ollama-dialect", fmt::format("refuses ollama's own dialect, with {}", sign),
          std::move(evidence),
          "run it with ollama, or get a GGUF file that llama.cpp's converter made");
    };
    const std::string_view architecture = architecture_name(file);
    const std::string sections_key = fmt::format("{}.rope.dimension_sections", architecture);
    const Value* sections = file.metadata.find(sections_key);
    const StoredTensor* own_name = tensor_matching(ollama_tensor_names(architecture));
    if (architecture != "clip" && tensor_matching("v.blk.*") != nullptr) {
      refuses("bundled vision tensors", {{"bundled_vision", true}});
    } else if (sections != nullptr && sections->size() == 3) {
      refuses("three rope sections", {{"key", sections_key}, {"items", 3}, {"expected_items", 4}});
    } else if (inspected_.model && inspected_.model->architecture->name != architecture) {
      refuses("its own name for the architecture", {{"architecture", architecture}});
    } else if (own_name != nullptr && inspected_.model) {
      refuses("its own names for tensors", {{"tensor", own_name->name}});
    }
  }

  void on_tensors(const GgufFile& file) {
    if (const auto* t = find_tensor([](const StoredTensor& each) {
          return each.name.size() >= 64 || each.sizes.size() > 4;
        })) {
      add("llama.cpp", "tensor-entry",
          "refuses names of 64 bytes or more, and more than four dimensions", {{"tensor", t->name}},
          rewrite_fix);
    }
    if (const auto* t = find_tensor(
            [](const StoredTensor& each) { return each.name.ends_with(".ffn_gate.0.weight"); })) {
      add("llama.cpp", "separate-experts", "no longer reads one tensor for each expert",
          {{"tensor", t->name}}, rewrite_fix);
    }
    for (const auto& [id, since] : young_types) {
      const auto found = std::ranges::find(file.tensors, find_tensor_type(id), &StoredTensor::type);
      if (found == file.tensors.end()) continue;
      add("llama.cpp", "new-type",
          fmt::format("from before {} does not know {} (\"invalid ggml type {}\")", since,
                      found->type_name, id),
          {{"tensor", found->name}, {"type", found->type_name}, {"since", since}},
          "update it, and whatever bundles it");
    }
  }

  void add_miscomputed(std::string_view reason, std::string_view what, Evidence evidence,
                       std::string fix = no_remedy) {
    add("llama.cpp", reason,
        fmt::format("loads the model but {}, so it computes something else", what),
        std::move(evidence), std::move(fix));
  }

  void on_attention(const Model& model) {
    const Hyperparameters& keys = model.keys;
    const std::string_view name = model.architecture->name;
    const uint64_t window = model.config.widest_window();
    if (window != 0 && window < model.config.context &&
        model.architecture->global_layer_period == 0 && name != "lfm2") {
      add("llama.cpp", "ignored-window",
          "loads the model but ignores its sliding window, so it computes something else past that "
          "length",
          {{"window", window}}, "keep its context within the window");
    }
    if (keys.rope.yarn && !keys.rope.truncate) {
      add("llama.cpp", "yarn-rounding",
          "loads the model but rounds the ends of YaRN's ramp, so its numbers are slightly off",
          {{"truncate", false}}, "for exact numbers, run this model with plumb or transformers");
    }
    if (name != "smollm3" && name != "muse-glimmer") return;
    const std::vector<bool> rotated =
        name == "smollm3" ? layer_pattern(keys.layers, 4) : keys.window.sliding;
    for (uint64_t layer = 0; layer < keys.layers; ++layer) {
      if (is_set(rotated, layer) != is_set(keys.unrotated_layers, layer)) continue;
      add_miscomputed("ignored-rope-pattern", "has its own rule for which layers have rope",
                      {{"key", fmt::format("{}.attention.rope_pattern", name)}, {"layer", layer}});
      return;
    }
  }

  // llama.cpp takes the last layer with its own keys for a global one, and the one before to slide.
  void on_shared_kv(const Model& model) {
    const uint64_t unshared = model.keys.layers - model.keys.kv_shared_layers;
    for (uint64_t layer = unshared; layer < model.keys.layers; ++layer) {
      const uint64_t back = is_set(model.keys.window.sliding, layer) ? 2 : 1;
      const uint64_t owner = model.config.layers[layer].kv_owner().value_or(layer);
      if (unshared >= 2 && owner + back == unshared) continue;
      add("llama.cpp", "shared-kv-layout",
          "cannot run layers that share the keys and values of others in this order",
          {{"layer", layer}, {"owner", owner}}, no_remedy);
      return;
    }
  }

  void on_routers(const Model& model) {
    const auto* mixture = model.config.first<MoeConfig>();
    if (mixture == nullptr) return;
    const Routing& routing = mixture->routing;
    const bool reads_weight_keys =
        matches_any("deepseek2 glm4moe nemotron_h_moe", model.architecture->name);
    if (!mixture->experts.renormalize && !reads_weight_keys) {
      add_miscomputed("ignored-expert-weights", "divides its experts' weights by their sum",
                      {{"norm_topk_prob", false}});
    }
    if (routing.weight_scale != 1 && !reads_weight_keys) {
      add_miscomputed("ignored-expert-scale", "does not scale its experts' weights",
                      {{"scale", routing.weight_scale}});
    }
    if (routing.scoring == Scoring::softmax && routing.used_groups < routing.groups) {
      add_miscomputed("expert-group-ranking",
                      "ranks a group of experts by its two best scores and not by its best",
                      {{"groups", routing.groups}, {"used_groups", routing.used_groups}});
    }
  }

  // What such a file leaves out, llama.cpp guesses from the sizes of published models.
  void on_deepseek2(const GgufFile& file, const Model& model) {
    if (architecture_name(file) != "deepseek2") return;
    const Hyperparameters& keys = model.keys;
    const std::string gating_key = "deepseek2.expert_gating_func";
    const bool is_like_glm = (keys.layers == 47 || keys.layers == 48) && keys.vocabulary == 154880;
    if (model.config.has_experts() && gguf_count(inspected_, gating_key).value_or(0) == 0 &&
        is_like_glm != (keys.routing.scoring == Scoring::sigmoid)) {
      add_miscomputed("guessed-router", "guesses the wrong function for its routers",
                      {{"key", gating_key}}, rewrite_fix);
    }
    const std::string rank_key = "deepseek2.attention.q_lora_rank";
    const bool is_like_lite =
        keys.layers == 26 || keys.layers == 27 || (keys.layers == 48 && keys.vocabulary == 128256);
    if (!is_like_lite && file.metadata.find(rank_key) == nullptr) {
      add("llama.cpp", "missing-key", "requires the rank of the queries, even if it is 0",
          {{"key", rank_key}}, rewrite_fix);
    }
    if (is_like_lite && keys.latent.query_rank != 0) {
      add("llama.cpp", "guessed-query-rank", "refuses low-rank queries with this number of layers",
          {{"layers", keys.layers}}, no_remedy);
    }
  }

  void on_recurrent(const GgufFile& file, const Model& model) {
    const Hyperparameters& keys = model.keys;
    const SsmSizes& delta = keys.ssm;
    const std::string_view name = model.architecture->name;
    if (name == "granitehybrid" && delta.width() != 2 * keys.d_model) {
      add("llama.cpp", "recurrent-width", "wants Mamba-2 layers twice as wide as the model",
          {{"inner_size", delta.width()}, {"width", keys.d_model}}, no_remedy);
    }
    if (model.config.first<DeltaNetConfig>() == nullptr)
      return;  // The rest is of Qwen3.5's family.
    const bool is_next = name == "qwen3next";
    if (const auto* t = tensor_matching("*.attn_qkv_gate.weight *.ssm_beta_alpha.weight")) {
      add("ik_llama.cpp", "joined-projections",
          "refuses a recurrent layer's joined projections, as do older builds of llama.cpp",
          {{"tensor", t->name}}, "for those, write a copy that has them apart with plumb convert");
    }
    const std::optional<uint64_t> interval = period_of(delta.layers);
    if (!interval || (is_next && delta.layers != layer_pattern(keys.layers, 4))) {
      add("ik_llama.cpp", "layer-kinds",
          "refuses this order of recurrent and attention layers, as do older builds of llama.cpp",
          {{"key",
            fmt::format("{}.{}", name,
                        interval ? "full_attention_interval" : "attention.recurrent_layers")}},
          "use a recent llama.cpp");
    }
    const std::string sections_key = fmt::format("{}.rope.dimension_sections", name);
    if (!is_next && file.metadata.find(sections_key) == nullptr) {
      add("llama.cpp", "missing-key", "requires the sections of M-RoPE", {{"key", sections_key}},
          rewrite_fix);
    }
    if (is_next && model.config.first<DenseConfig>() != nullptr) {
      add("llama.cpp", "dense-layers", "refuses layers without experts in this architecture",
          {{"architecture", name}}, no_remedy);
    }
    if (delta.key_size * delta.value_heads != delta.width()) {
      add("llama.cpp", "recurrent-head-size", "wants recurrent keys and values of one size",
          {{"key_size", delta.key_size}, {"value_size", delta.width() / delta.value_heads}},
          no_remedy);
    }
    if (const auto* t = tensor_matching("*.attn_output.bias")) {
      add("llama.cpp", "output-bias",
          "has no place for a bias after attention in this architecture", {{"tensor", t->name}},
          no_remedy);
    }
    const bool order_matters = delta.key_heads != 1 && delta.key_heads != delta.value_heads;
    if (!is_next && !delta.tiled && order_matters &&
        tensor_matching("*.ssm_ba.weight") == nullptr) {
      add_miscomputed("ignored-head-order", "takes its value heads in another order",
                      {{"key", fmt::format("{}.ssm.v_head_reordered", name)}},
                      "for that engine, convert the model from its Hugging Face folder");
    }
  }

  void on_dllama(const dllama::ModelFile& file) {
    const char* engine = "distributed-llama";
    if (file.header.form != dllama::Form::keyed || !file.header[dllama::Key::weight_type]) {
      add(engine, "version", "no longer reads this form of 2024", {},
          "write today's form with plumb convert MODEL --type q40 --out NEW.m");
    }
    const uint64_t bytes = file.tensors.back().bytes.end;
    if (bytes >= two_gib) {
      // It keeps the size in a signed 32-bit long, and prints what it then takes to be missing.
      const uint64_t misreported = (bytes + two_gib) / four_gib * four_gib;
      add(engine, "32-bit-size",
          fmt::format("on Windows misjudges any file of 2 GiB or more, and will say \"Missing "
                      "bytes in weight file: {}\" and too small a RequiredMemory",
                      misreported),
          {{"file_bytes", bytes}, {"misreported_missing_bytes", misreported}},
          "a new download will not help: run it under WSL or Linux, or run the model with plumb "
          "run");
    }
    if (const auto* t =
            find_tensor([](const StoredTensor& each) { return each.bytes.size() >= four_gib; })) {
      add(engine, "32-bit-tensor",
          "in builds that keep sizes in 32 bits misjudges a tensor of 4 GiB or more",
          {{"tensor", t->name}, {"tensor_bytes", t->bytes.size()}},
          "if it reports missing bytes, update it");
    }
  }

  const InspectedModel& inspected_;
  Findings notes_;
};

}  // namespace

Findings notes_on_other_engines(const InspectedModel& inspected) {
  return Notes(inspected).gather();
}

}  // namespace plumb
