#include "diagnose/other_engines.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "diagnose/key_types.h"
#include "diagnose/model_traits.h"
#include "formats/gguf_parts.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr uint64_t two_gib = uint64_t{1} << 31;
constexpr uint64_t four_gib = uint64_t{1} << 32;
constexpr const char* rewrite_fix = "for that engine, write a standard copy with plumb convert";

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
      on_tensors(*inspected_.gguf);
      if (inspected_.model) on_settings(*inspected_.model);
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
    const std::string sections_key = fmt::format("{}.rope.dimension_sections", architecture);
    const Value* sections = file.metadata.find(sections_key);
    const bool has_vision = architecture != "clip" && find_tensor([](const StoredTensor& t) {
                                                        return t.name.starts_with("v.blk.");
                                                      }) != nullptr;
    if (has_vision || (sections != nullptr && sections->size() == 3)) {
      add("llama.cpp", "ollama-dialect",
          "refuses ollama's own dialect, with bundled vision tensors or three rope sections",
          has_vision ? Evidence{{"bundled_vision", true}}
                     : Evidence{{"key", sections_key}, {"items", 3}, {"expected_items", 4}},
          "run it with ollama, or get a GGUF file that llama.cpp's converter made");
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
