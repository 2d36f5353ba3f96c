#include "model/model.h"

#include <algorithm>

namespace plumb {

Result<Model> sound_model(Findings faults, bool complete, Findings& warnings,
                          const std::function<Result<Model>(Findings& found)>& describe) {
  Findings found;
  Result<Model> model = describe(found);
  if (!model.ok()) found.push_back(model.finding());
  const auto has = [](const Findings& list, Code code, const Finding& other) {
    return std::ranges::any_of(list, [&](const Finding& finding) {
      return finding.code == code &&
             finding.evidence["tensor"].text() == other.evidence["tensor"].text();
    });
  };
  const bool is_cut = std::ranges::count(faults, Code::truncated_file, &Finding::code) != 0;
  std::erase_if(found, [&](const Finding& finding) {
    if (finding.code == Code::missing_tensor) return !complete;
    if (finding.code == Code::shape_mismatch) return has(faults, Code::shape_mismatch, finding);
    return finding.code == Code::truncated_file && is_cut;
  });
  // A wrong shape already explains why a tensor's bytes do not fit its offsets.
  std::erase_if(faults, [&](const Finding& fault) {
    const bool of_room =
        fault.code == Code::block_layout_mismatch || fault.code == Code::bad_offset;
    return of_room && fault.evidence["fork"].is_null() && has(found, Code::shape_mismatch, fault);
  });
  std::ranges::move(found, std::back_inserter(faults));
  TRY(first_error(std::move(faults), warnings));
  return model;
}

Model Model::of(const Architecture& architecture, const Hyperparameters& keys) {
  Model model{.architecture = &architecture, .config = architecture.configure(keys), .keys = keys};
  // Writers have to give both.
  if (keys.experts.count != 0) model.keys.d_expert = keys.expert_size();
  if (keys.d_ffn == 0) model.keys.d_ffn = keys.d_expert;
  return model;
}

const Tensor* Model::find(const TensorKey& key) const {
  const auto found = tensors.find(key);
  return found == tensors.end() ? nullptr : &found->second;
}

std::vector<TensorSpec> Model::stored_specs() const {
  return architecture->stored(tensor_specs(config), config);
}

uint64_t Model::weight_bytes() const {
  uint64_t total = 0;
  for (const auto& [key, tensor] : tensors) total += tensor.bytes();
  return total;
}

uint64_t Model::parameters() const {
  uint64_t total = 0;
  for (const auto& [key, tensor] : tensors) total += tensor.rows * tensor.columns;
  return total;
}

}  // namespace plumb
