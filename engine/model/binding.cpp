#include "model/binding.h"

#include <fmt/core.h>

#include <array>

#include "base/portable_math.h"
#include "formats/key_patterns.h"
#include "model/tensor_views.h"

namespace plumb {
namespace {

bool is_runnable(const StoredTensor& stored, const TensorSpec& spec) {
  const TensorType* type = stored.type;
  return type != nullptr && type->runnable() && spec.columns % type->block_elements == 0 &&
         (stored.scale_columns == 0 || stored.sizes.front() == spec.columns);
}

Tensor tensor_for(const StoredTensor& stored, const TensorSpec& spec) {
  return {stored.name,   stored.type,        spec.columns, spec.rows,
          stored.source, stored.bytes.begin, {},           stored.scale_columns};
}

Tensor with_conversion_undone(const Tensor& stored, const Storage& storage) {
  switch (storage.values) {
    case Storage::Values::minus_one: return mapped(stored, [](float value) { return value + 1; });
    case Storage::Values::log_of_negated:
      return mapped(stored, [](float value) { return -static_cast<float>(portable::exp(value)); });
    case Storage::Values::plain: break;
  }
  return with_columns_from(stored, storage.columns);
}

// `scales` has one row, or one for each expert.
void add_tensors(Model& model, const FusedTensor& fused, const StoredTensor& stored,
                 const std::optional<Tensor>& scales, Dialect dialect) {
  const std::vector<FusedTensor::Place> places = fused.places(dialect);
  for (size_t i = 0; i < places.size(); ++i) {
    const TensorSpec& spec = fused.specs[i];
    Tensor tensor = tensor_for(stored, spec);
    tensor.offset += places[i].first_row * tensor.row_bytes();
    tensor.order = places[i].order;
    if (scales) {
      Tensor own = *scales;
      if (own.rows > 1) own.offset += spec.key.expert * own.row_bytes();
      tensor = with_scale(tensor, own);
    }
    model.tensors.emplace(spec.key, with_conversion_undone(tensor, spec.in(dialect)));
  }
}

// What a tensor that no block declares says about the model.
enum class Leftover : uint8_t { scale, part_of_the_pass, other };

Leftover kind_of_leftover(std::string_view name) {
  // Calibrations for an 8-bit KV cache, and what old checkpoints store though it is computed.
  if (matches_any("*.k_scale *.v_scale *.kv_scale *.attn_rot_embd*", name)) return Leftover::other;
  const bool in_the_pass = matches_any(
      "blk.* token_embd* position_embd* output.* output_norm.* rope_* "
      "model.layers.* model.embed_tokens.* model.norm.* lm_head.*",
      name);
  if (!in_the_pass) return Leftover::other;
  return matches_any("*.scale *_scale *.scales *_scale_*", name) ? Leftover::scale
                                                                 : Leftover::part_of_the_pass;
}

Finding leftover_finding(Leftover kind, Evidence evidence) {
  if (kind == Leftover::scale) {
    return failure(Code::unsupported_feature,
                   "the model has scales of a kind that Plumbline does not apply",
                   std::move(evidence), "use a copy of the model without them");
  }
  if (kind == Leftover::part_of_the_pass) {
    return failure(Code::unused_tensor,
                   "the model's layers have tensors that its architecture has no place for",
                   std::move(evidence),
                   "get the model under its own architecture's name, or use the engine that its "
                   "publisher names");
  }
  return warning(Code::unused_tensor, "the model has tensors that its architecture does not use",
                 std::move(evidence));
}

}  // namespace

Finding unrunnable_type(const StoredTensor& stored) {
  const std::string_view fork = stored.type != nullptr ? stored.type->fork : "";
  Finding finding = failure(
      Code::unsupported_tensor_type,
      fmt::format("Plumbline does not run {} as type {}", stored.name, stored.type_name),
      {{"file", stored.source->name()}, {"tensor", stored.name}, {"type", stored.type_name}});
  if (fork.empty()) {
    finding.add_evidence("supported", runnable_type_names());
    finding.add_evidence(
        "standard", stored.type != nullptr && stored.type->quantized() && !stored.type->runnable());
    return finding;
  }
  finding.message =
      fmt::format("{} has type {}, which only {} defines", stored.name, stored.type_name, fork);
  finding.fix = fmt::format("use a copy of the model in a standard type, or run it with {}", fork);
  finding.add_evidence("fork", fork);
  if (stored.type->id == prism_q2_0_id) finding.add_evidence("repairable", true);
  return finding;
}

TensorBinder::TensorBinder(std::span<const StoredTensor> tensors, std::string file)
    : file_(std::move(file)) {
  for (const StoredTensor& tensor : tensors) unclaimed_.emplace(tensor.name, &tensor);
}

const StoredTensor* TensorBinder::find(std::string_view name) const {
  const auto found = unclaimed_.find(name);
  return found == unclaimed_.end() ? nullptr : found->second;
}

std::vector<std::string> TensorBinder::names() const {
  std::vector<std::string> all;
  all.reserve(unclaimed_.size());
  for (const auto& [name, tensor] : unclaimed_) all.push_back(name);
  return all;
}

void TensorBinder::alias(std::string_view stored_name, std::string name) {
  const StoredTensor* tensor = find(stored_name);
  if (tensor != nullptr && unclaimed_.emplace(std::move(name), tensor).second) discard(stored_name);
}

void TensorBinder::provide(std::string name, StoredTensor tensor) {
  unclaimed_.emplace(std::move(name), &provided_.emplace_back(std::move(tensor)));
}

bool TensorBinder::has_in_a_layer(std::string_view name, uint64_t layers, Dialect dialect) const {
  for (uint64_t layer = 0; layer < layers; ++layer) {
    if (find(layer_prefix(layer, dialect) + std::string(name)) != nullptr) return true;
  }
  return false;
}

void TensorBinder::discard(std::string_view name) { unclaimed_.erase(std::string(name)); }

bool TensorBinder::has_prefix(std::string_view prefix) const {
  const auto next = unclaimed_.lower_bound(prefix);
  return next != unclaimed_.end() && next->first.starts_with(prefix);
}

void TensorBinder::discard_all(std::string_view prefix) {
  while (has_prefix(prefix)) unclaimed_.erase(unclaimed_.lower_bound(prefix));
}

Finding TensorBinder::missing(std::string_view name) const {
  return failure(Code::missing_tensor, fmt::format("the model lacks the tensor {}", name),
                 {{"file", file_}, {"tensor", name}});
}

Result<Tensor> TensorBinder::take(const std::string& name, const TensorSpec& spec) {
  const StoredTensor* stored = find(name);
  if (stored == nullptr) return missing(name);
  discard(name);
  const std::vector<uint64_t> sizes = spec.sizes(Dialect::gguf);
  if (!same_shape(stored->sizes, sizes)) return wrong_shape(*stored, sizes);
  if (!is_runnable(*stored, spec)) return unrunnable_type(*stored);
  return tensor_for(*stored, spec);
}

// In GGUF, `X.scale` multiplies `X.weight`, unless a block has a tensor of that name for itself.
// `X.input_scale` is for engines that round activations to 4 or 8-bit floats.
Result<std::optional<Tensor>> TensorBinder::take_scales(
    const FusedTensor& fused, const std::set<std::string_view>& declared) {
  if (!fused.specs.front().is_matrix() || !fused.name.ends_with(".weight"))
    return std::optional<Tensor>();
  const std::string stem = fused.name.substr(0, fused.name.rfind('.'));
  const std::string name = stem + ".scale";
  discard(stem + ".input_scale");
  const StoredTensor* stored = declared.contains(name) ? nullptr : find(name);
  if (stored == nullptr) return std::optional<Tensor>();
  discard(name);
  const uint64_t count = fused.stacks_experts ? fused.specs.back().key.expert + 1 : 1;
  const bool has_one = element_count(stored->sizes) == 1;
  if (!has_one && !same_shape(stored->sizes, std::array{count}))
    return wrong_shape(*stored, std::array{count});
  if (stored->faulty || stored->type == nullptr || !stored->type->runnable() ||
      stored->type->quantized()) {
    return unrunnable_type(*stored);
  }
  return std::optional(
      Tensor{name, stored->type, 1, has_one ? 1 : count, stored->source, stored->bytes.begin});
}

Result<Model> TensorBinder::bind(const Architecture& architecture, Hyperparameters& keys,
                                 Dialect dialect, Findings& found, Clues clues) {
  const Fusions fusions =
      TRY(settle_contradictions(architecture, keys, {*this, dialect, file_, clues}, found));
  Model model = Model::of(architecture, keys);

  Json::Array absent;
  std::map<std::string_view, std::vector<const StoredTensor*>> by_unrunnable_type;
  const std::vector<FusedTensor> all = fused_tensors(model.stored_specs(), dialect, fusions);
  std::set<std::string_view> declared;
  for (const FusedTensor& fused : all) declared.insert(fused.name);
  for (const FusedTensor& fused : all) {
    const StoredTensor* stored = find(fused.name);
    discard(fused.name);
    if (stored == nullptr) {
      if (fused.specs.front().required) absent.emplace_back(fused.name);
    } else if (is_runnable(*stored, fused.specs.front())) {
      std::optional<Tensor> scales;
      if (dialect == Dialect::gguf) scales = TRY(take_scales(fused, declared));
      add_tensors(model, fused, *stored, scales, dialect);
    } else if (!stored->faulty && same_shape(stored->sizes, fused.sizes(dialect))) {
      by_unrunnable_type[stored->type_name].push_back(stored);
    }
  }
  for (const auto& [type, tensors] : by_unrunnable_type) {
    found.push_back(unrunnable_type(*tensors.front()));
    found.back().add_evidence("count", tensors.size());
  }
  if (!absent.empty()) {
    constexpr size_t most_listed = 32;
    found.push_back(missing(absent[0].text().value()));
    found.back().add_evidence("count", absent.size());
    absent.resize(std::min(absent.size(), most_listed));
    if (absent.size() > 1) found.back().add_evidence("tensors", std::move(absent));
  }
  report_unclaimed(model, dialect, found);
  return model;
}

void TensorBinder::report_unclaimed(const Model& model, Dialect dialect, Findings& found) const {
  // Whole further layers have been reported with the key that leaves them out.
  if (find(model.architecture->first_tensor_of(model.config.layers.size(), dialect)) != nullptr)
    return;
  // After an error, the leftovers may merely follow from it.
  const bool is_sound = first_error(found).ok();
  std::map<Leftover, std::vector<const StoredTensor*>> by_kind;
  for (const auto& [name, tensor] : unclaimed_)
    by_kind[is_sound ? kind_of_leftover(name) : Leftover::other].push_back(tensor);
  for (const auto& [kind, tensors] : by_kind) {
    found.push_back(leftover_finding(
        kind, {{"file", file_}, {"tensor", tensors.front()->name}, {"count", tensors.size()}}));
  }
}

}  // namespace plumb
