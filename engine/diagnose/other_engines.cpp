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

class Notes {
 public:
  explicit Notes(const InspectedModel& inspected) : inspected_(inspected) {}

  Findings gather() && {
    if (inspected_.gguf != nullptr) {
      on_container(*inspected_.gguf);
      on_keys(*inspected_.gguf);
      on_ollama_dialect(*inspected_.gguf);
      on_tensors(*inspected_.gguf);
      if (inspected_.model) on_settings(*inspected_.model);
      if (inspected_.model) on_recurrent(*inspected_.gguf, *inspected_.model);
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
    const StoredTensor* own_name = tensor_matching(
        architecture == "qwen35moe" ? "*.ssm_dt mtp.* *.ssm_ba.weight" : "*.ssm_dt mtp.*");
    if (architecture != "clip" && tensor_matching("v.blk.*") != nullptr) {
      refuses("bundled vision tensors", {{"bundled_vision", true}});
    } else if (sections != nullptr && sections->size() == 3) {
      refuses("three rope sections", {{"key", sections_key}, {"items", 3}, {"expected_items", 4}});
    } else if (own_name != nullptr && inspected_.model &&
               inspected_.model->config.first<DeltaNetConfig>()) {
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

  void on_settings(const Model& model) {
    const uint64_t window = model.config.widest_window();
    if (window != 0 && window < model.config.context &&
        model.architecture->global_layer_period == 0) {
      add("llama.cpp", "ignored-window",
          "loads the model but ignores its sliding window, so it computes something else past that "
          "length",
          {{"window", window}}, "keep its context within the window");
    }
    const auto* mixture = model.config.first<MoeConfig>();
    if (mixture != nullptr && !mixture->experts.renormalize) {
      add("llama.cpp", "ignored-expert-weights",
          "loads the model but divides its experts' weights by their sum, so it computes something "
          "else",
          {{"norm_topk_prob", false}}, no_remedy);
    }
  }

  // The Qwen3.5 family.
  void on_recurrent(const GgufFile& file, const Model& model) {
    const Hyperparameters& keys = model.keys;
    const SsmSizes& delta = keys.ssm;
    if (model.config.first<DeltaNetConfig>() == nullptr) return;
    const std::string_view name = model.architecture->name;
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
      add("llama.cpp", "ignored-head-order",
          "loads the model but takes its value heads in another order, so it computes something "
          "else",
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
