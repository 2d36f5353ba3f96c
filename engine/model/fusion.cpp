#include "model/fusion.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace plumb {
namespace {

std::span<const Fusion> common_fusions() {
  using enum Role;
  using enum Dialect;
  static const Fusion table[] = {
      {gguf, "attn_qkv.weight", {query, attention_gate, key, value}},
      {hugging_face, "self_attn.qkv_proj.weight", {query, attention_gate, key, value}},
      {gguf, "ffn_gate_up_exps.weight", {expert_gate, expert_up}},
      {gguf, "ffn_gate_exps.weight", {expert_gate}, true},
      {gguf, "ffn_up_exps.weight", {expert_up}, true},
      {gguf, "ffn_down_exps.weight", {expert_down}, true},
      {hugging_face, "mlp.experts.gate_up_proj", {expert_gate, expert_up}},
      {hugging_face, "mlp.experts.down_proj", {expert_down}},
  };
  return table;
}

const Fusion* fusion_of(Role role, const Fusions& fusions) {
  const auto found = std::ranges::find_if(
      fusions, [&](const Fusion* fusion) { return std::ranges::count(fusion->roles, role) != 0; });
  return found == fusions.end() ? nullptr : *found;
}

}  // namespace

Fusions fusions_in_use(std::span<const Fusion> own, std::span<const TensorSpec> specs,
                       Dialect dialect,
                       const std::function<bool(std::string_view name)>& file_has) {
  std::map<Role, const TensorSpec*> firsts;
  for (const TensorSpec& spec : specs) firsts.emplace(spec.key.role, &spec);
  Fusions used;
  const auto consider = [&](const Fusion& fusion, bool by_default) {
    const auto first = firsts.find(fusion.roles.front());
    const auto is_taken = [&](Role role) { return fusion_of(role, used) != nullptr; };
    if (fusion.dialect != dialect || first == firsts.end() ||
        std::ranges::any_of(fusion.roles, is_taken) || file_has(first->second->name(dialect))) {
      return;
    }
    if (by_default ? fusion.is_usual : file_has(first->second->name_with(fusion.name, dialect)))
      used.push_back(&fusion);
  };
  for (const bool by_default : {false, true}) {
    for (const Fusion& fusion : own) consider(fusion, by_default);
    for (const Fusion& fusion : common_fusions()) consider(fusion, by_default);
  }
  return used;
}

std::vector<uint64_t> FusedTensor::sizes(Dialect dialect) const {
  TensorSpec whole = specs.front();
  for (const TensorSpec& spec : std::span(specs).subspan(1)) whole.rows += spec.rows;
  if (!stacks_experts) return whole.sizes(dialect);
  const uint64_t experts = specs.back().key.expert + 1;
  if (whole.kind == TensorKind::bias) return {whole.rows / experts, experts};
  return {whole.columns, whole.rows / experts, experts};
}

std::vector<FusedTensor::Place> FusedTensor::places(Dialect dialect) const {
  std::vector<Place> all;
  uint64_t first_row = 0;
  for (auto spec = specs.begin(); spec != specs.end();) {
    const uint64_t heads = spec->interleaved_heads;
    const auto end = std::find_if(spec + 1, specs.end(), [&](const TensorSpec& next) {
      return heads == 0 || next.interleaved_heads != heads || next.key.expert != spec->key.expert;
    });
    uint64_t rows = 0;
    for (auto each = spec; each != end; ++each) rows += each->rows;
    for (uint64_t row = first_row; spec != end; ++spec) {
      RowOrder order{spec->in(dialect).rows};
      if (heads != 0) order = {order.transposed, spec->rows / heads, rows / heads};
      all.push_back({row, order});
      row += order.run;
    }
    first_row += rows;
  }
  return all;
}

std::vector<FusedTensor> fused_tensors(std::span<const TensorSpec> specs, Dialect dialect,
                                       const Fusions& fusions) {
  std::vector<FusedTensor> all;
  std::unordered_map<std::string, size_t> places;
  for (const TensorSpec& spec : specs) {
    const std::string_view own_name = spec.in(dialect).name;
    const Fusion* fusion = fusion_of(spec.key.role, fusions);
    const auto [place, is_new] = places.emplace(
        spec.name_with(fusion != nullptr ? fusion->name : own_name, dialect), all.size());
    if (is_new)
      all.push_back({place->first, {}, fusion != nullptr && own_name.find('{') != own_name.npos});
    TensorSpec& added = all[place->second].specs.emplace_back(spec);
    if (fusion != nullptr && fusion->by_head) added.interleaved_heads = spec.split.count;
  }
  return all;
}

}  // namespace plumb
