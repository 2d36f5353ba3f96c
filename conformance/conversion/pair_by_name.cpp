#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/limits.h"
#include "base/strings.h"
#include "conformance/conversion/pairing.h"
#include "conformance/conversion/row_search.h"
#include "diagnose/model_traits.h"
#include "formats/key_patterns.h"
#include "model/stored_views.h"
#include "model/tensor_views.h"

namespace plumb {
namespace {

struct UsualModule {
  std::string_view gguf;
  std::string_view hugging_face;
  // Only if the checkpoint has this module too; with a `!` before it, only if it has not.
  std::string_view beside = {};
};

constexpr UsualModule usual_modules[] = {
    {"token_embd", "embed_tokens"},
    {"output", "lm_head"},
    {"output_norm", "model.norm"},
    {"attn_norm", "input_layernorm"},
    {"attn_q_norm", "q_norm"},
    {"attn_k_norm", "k_norm"},
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
    {"ffn_norm", "post_attention_layernorm", "!post_feedforward_layernorm"},
    {"post_attention_norm", "post_attention_layernorm", "post_feedforward_layernorm"},
    {"attn_q", "q_proj"},
    {"attn_k", "k_proj"},
    {"attn_v", "v_proj"},
    {"attn_output", "o_proj"},
    {"ffn_gate", "gate_proj"},
    {"ffn_up", "up_proj"},
    {"ffn_down", "down_proj"},
    {"ffn_gate_shexp", "gate_proj"},
    {"ffn_up_shexp", "up_proj"},
    {"ffn_down_shexp", "down_proj"},
    {"ffn_gate_exps", "gate_proj"},
    {"ffn_up_exps", "up_proj"},
    {"ffn_down_exps", "down_proj"},
    {"ffn_gate_exps", "w1"},
    {"ffn_up_exps", "w3"},
    {"ffn_down_exps", "w2"}};

// Their checkpoints store norms less 1.
constexpr std::string_view families_adding_one = "gemma gemma2 nemotron";

// What converters leave out, or compute from the settings.
constexpr std::string_view not_converted =
    "v.* a.* mm.* *vision* *visual* *audio* *projector* mtp.* *.mtp.* *.nextn.* *inv_freq rope_* "
    "*.attn.bias *.masked_bias *position_ids";

// The first number among the parts of a name is its layer, and one after "experts" its expert.
PlacedTensor placed_by_name(Tensor tensor) {
  PlacedTensor placed{std::move(tensor)};
  for (std::string_view rest = placed.tensor.name; !rest.empty();) {
    const std::string_view part = rest.substr(0, rest.find('.'));
    rest.remove_prefix(std::min(rest.size(), part.size() + 1));
    const std::optional<uint64_t> number = parse_count(part);
    if (number && placed.kind.ends_with("experts.")) placed.expert = number;
    if (number && !placed.layer) placed.layer = number;
    placed.kind.append(number ? "N" : part).append(rest.empty() ? "" : ".");
  }
  return placed;
}

uint64_t size_of(const Tensor& tensor) { return tensor.rows * tensor.columns; }

// The same values in rows of another length, which only a type without blocks allows.
std::optional<Tensor> reshaped_like(Tensor tensor, const Tensor& other) {
  if (tensor.columns == other.columns) return tensor;
  if (tensor.type->quantized() || size_of(tensor) != size_of(other)) return std::nullopt;
  tensor.rows = other.rows;
  tensor.columns = other.columns;
  return tensor;
}

bool is_module(std::string_view name, std::string_view module) {
  const std::string_view stem = name.substr(0, name.rfind('.'));
  return stem == module || stem.ends_with(fmt::format(".{}", module));
}

bool is_output(const PlacedTensor& placed) {
  const std::string& name = placed.tensor.name;
  return name == "output.weight" || name.ends_with("lm_head.weight");
}

bool has_tensor(const OpenedModel& side, std::string_view patterns) {
  return std::ranges::any_of(
      side.stored, [&](const StoredTensor& tensor) { return matches_any(patterns, tensor.name); });
}

class NamePairer {
 public:
  NamePairer(const OpenedModel& original, const OpenedModel& copy, ThreadPool& pool) : pool_(pool) {
    pairing_.knows_conversion = original.files->format() == copy.files->format();
    const OpenedModel& gguf = copy.is_gguf() ? copy : original;
    const OpenedModel& checkpoint = copy.is_gguf() ? original : copy;
    if (!pairing_.knows_conversion && gguf.is_gguf()) {
      pairing_.knows_norms =
          matches_any(families_adding_one, architecture_name(*gguf.files->gguf()));
      unstacks_ = has_tensor(checkpoint, "*.experts.0.*_proj.weight *.experts.0.w1.weight");
    }
    for (const UsualModule& usual : usual_modules) {
      const bool wanted = !usual.beside.starts_with('!');
      const std::string other = fmt::format("*.{}.*", usual.beside.substr(wanted ? 0 : 1));
      if (usual.beside.empty() || has_tensor(checkpoint, other) == wanted) usual_.push_back(usual);
    }
    pairing_.originals = decodable(original);
    copies_ = decodable(copy);
    for (const StoredTensor& tensor : copy.stored) copy_names_.insert(tensor.name);
    for (size_t i = 0; i < pairing_.originals.size(); ++i) {
      const PlacedTensor& each = pairing_.originals[i];
      by_name_[each.tensor.name] = i;
      by_layer_[each.layer].push_back(i);
    }
  }

  Result<Pairing> pair() && {
    std::vector<const PlacedTensor*> nameless;
    for (const PlacedTensor& copy : copies_) {
      if (!pair_named(copy)) nameless.push_back(&copy);
    }
    std::vector<std::string> unmatched;
    for (const PlacedTensor* copy : nameless) {
      if (!TRY(pair_alike(*copy)) && !TRY(has_known_rows(*copy)))
        unmatched.push_back(copy->tensor.name);
    }
    pair_tied_output();
    std::vector<std::string> missing;
    for (size_t i = 0; i < pairing_.originals.size(); ++i) {
      const std::string& name = pairing_.originals[i].tensor.name;
      if (!used_.contains(i) && !copy_names_.contains(name)) missing.push_back(name);
    }
    // With undecoded tensors, some originals have to be left over.
    if (!pairing_.knows_conversion && !undecoded_.empty()) missing.clear();

    // Converters add and drop tensors, but not biases, and they do not replace one by another.
    const auto is_bias = [](const std::string& name) { return name.ends_with(".bias"); };
    const bool is_certain = pairing_.knows_conversion || std::ranges::any_of(missing, is_bias) ||
                            replaces_a_tensor(unmatched);
    const auto unless_unknown = is_certain ? failure : warning;
    Findings& findings = pairing_.findings;
    pairing_.misshapen = misshapen_.size() + unmatched.size();
    report_tensors(
        failure(Code::tensor_differs, "has another shape than the original's", {{"kind", "shape"}}),
        misshapen_, findings);
    report_tensors(unless_unknown(Code::tensor_differs, "matches no tensor of the original",
                                  {{"kind", "extra"}}, {}),
                   unmatched, findings);
    report_tensors(unless_unknown(Code::tensor_differs, "of the original is missing",
                                  {{"kind", "missing"}}, {}),
                   missing, findings);
    report_tensors(note(Code::not_compared, "has a type that Plumbline cannot decode"), undecoded_,
                   findings);
    return std::move(pairing_);
  }

 private:
  std::vector<PlacedTensor> decodable(const OpenedModel& side) {
    std::vector<PlacedTensor> all;
    for (const StoredTensor& stored : side.stored) {
      if (stored.bytes.empty()) continue;
      if (!pairing_.knows_conversion && matches_any(not_converted, stored.name)) continue;
      Result<Tensor> tensor = as_matrix(stored);
      if (!tensor.ok()) {
        undecoded_.push_back(stored.name);
        continue;
      }
      PlacedTensor placed = placed_by_name(tensor.take());
      if (pairing_.knows_norms && !side.is_gguf() && matches_any("*norm*.weight", stored.name))
        placed.tensor = mapped(placed.tensor, [](float value) { return value + 1; });
      const bool is_stack = unstacks_ && stored.sizes.size() == 3 &&
                            matches_any("*.ffn_*_exps.weight", stored.name) &&
                            stored.sizes[2] <= limits::experts;
      for (uint64_t expert = 0; expert < (is_stack ? stored.sizes[2] : 1); ++expert) {
        PlacedTensor& own = all.emplace_back(placed);
        if (!is_stack) continue;
        own.expert = expert;
        own.tensor.rows = stored.sizes[1];
        own.tensor.offset += expert * own.tensor.bytes();
      }
    }
    return all;
  }

  bool are_usual_names(std::string_view a, std::string_view b) const {
    return a.ends_with(".bias") == b.ends_with(".bias") &&
           std::ranges::any_of(usual_, [&](const UsualModule& usual) {
             return (is_module(a, usual.gguf) && is_module(b, usual.hugging_face)) ||
                    (is_module(b, usual.gguf) && is_module(a, usual.hugging_face));
           });
  }

  // Without an output matrix, the embedding serves as one.
  void pair_tied_output() {
    const auto theirs = std::ranges::find_if(pairing_.originals, is_output);
    const auto embedding = std::ranges::find_if(copies_, [](const PlacedTensor& each) {
      return is_module(each.tensor.name, "token_embd") ||
             is_module(each.tensor.name, "embed_tokens");
    });
    if (theirs == pairing_.originals.end() || std::ranges::any_of(copies_, is_output) ||
        copy_names_.contains("output.weight") || embedding == copies_.end() ||
        embedding->tensor.columns != theirs->tensor.columns) {
      return;
    }
    PlacedTensor as_output = *embedding;
    as_output.tensor.name = missing_output_name(theirs->tensor.name);
    as_output.kind = "output";
    add_pair(theirs - pairing_.originals.begin(), as_output, theirs->tensor);
  }

  // Whether an unmatched tensor has the layer and size of one that is left over.
  bool replaces_a_tensor(std::span<const std::string> unmatched) {
    return std::ranges::any_of(copies_, [&](const PlacedTensor& copy) {
      return copy.tensor.rows > 1 && std::ranges::count(unmatched, copy.tensor.name) != 0 &&
             std::ranges::any_of(by_layer_[copy.layer], [&](size_t index) {
               return !used_.contains(index) && undecoded_.empty() &&
                      size_of(pairing_.originals[index].tensor) == size_of(copy.tensor);
             });
    });
  }

  void add_pair(size_t index, const PlacedTensor& copy, Tensor as_original) {
    pairing_.originals[index].tensor = std::move(as_original);
    pairing_.pairs.push_back({index, copy});
    used_.insert(index);
  }

  bool pair_named(const PlacedTensor& copy) {
    const Tensor& ours = copy.tensor;
    if (const auto same = by_name_.find(ours.name); same != by_name_.end()) {
      const auto theirs = reshaped_like(pairing_.originals[same->second].tensor, ours);
      if (theirs && (theirs->rows == ours.rows || !copy.layer)) {
        add_pair(same->second, copy, *theirs);
      } else {
        misshapen_.push_back(ours.name);
      }
      return true;
    }
    std::vector<size_t> fitting = by_layer_[copy.layer];
    std::erase_if(fitting, [&](size_t index) {
      const Tensor& theirs = pairing_.originals[index].tensor;
      return pairing_.originals[index].expert != copy.expert || theirs.columns != ours.columns ||
             (theirs.rows != ours.rows && copy.layer) || !are_usual_names(ours.name, theirs.name);
    });
    if (fitting.size() == 1) add_pair(fitting[0], copy, pairing_.originals[fitting[0]].tensor);
    return fitting.size() == 1;
  }

  // With the nearest tensor of its size that it equals, or else with one that it can be made from.
  Result<bool> pair_alike(const PlacedTensor& copy) {
    std::optional<std::pair<size_t, Tensor>> best;
    double least = INFINITY;
    for (const size_t index : by_layer_[copy.layer]) {
      const auto theirs = reshaped_like(pairing_.originals[index].tensor, copy.tensor);
      if (!theirs || theirs->rows != copy.tensor.rows) continue;
      const TensorPair both{*theirs, copy.tensor};
      const Deviation deviation = TRY(measure_deviation(both, pool_));
      double distance = deviation.relative_error() + (used_.contains(index) ? 1e-3 : 0);
      if (deviation.is_wrong) {
        if (used_.contains(index)) continue;
        const std::string_view kind = TRY(find_difference(both, deviation, {})).kind;
        if (kind == unrelated_kind) continue;
        distance = kind == noise_kind ? 3 + std::min(distance, 1e6) : 2;
      }
      if (distance < least) {
        least = distance;
        best.emplace(index, *theirs);
      }
    }
    if (best) add_pair(best->first, copy, best->second);
    return best.has_value();
  }

  // Stacked, joined or cut tensors have no one original, so a sample of their rows is looked for.
  Result<bool> has_known_rows(const PlacedTensor& copy) {
    const Tensor& ours = copy.tensor;
    const RowSample probes = TRY(RowSample::of(ours, spread_indices(ours.rows, 32)));
    const Deviation with_itself = TRY(measure_deviation(
        {probes.as_tensor(), probes.as_tensor(), &tensor_type(TypeId::f32), ours.type}, pool_));
    const double tolerance = std::clamp(1.75 * with_itself.relative_limit(), 1e-4, 0.8);
    std::vector<bool> found(probes.rows.size());
    std::set<std::string> kinds;
    for (const size_t index : by_layer_[copy.layer]) {
      const PlacedTensor& theirs = pairing_.originals[index];
      if (theirs.tensor.columns != ours.columns) continue;
      const RowMatches matches = TRY(find_rows(probes, theirs.tensor, tolerance));
      for (size_t i = 0; i < found.size(); ++i) {
        if (matches[i].empty()) continue;
        found[i] = true;
        kinds.insert(theirs.kind);
      }
    }
    for (const size_t index : by_layer_[copy.layer]) {
      if (kinds.contains(pairing_.originals[index].kind)) used_.insert(index);
    }
    return std::ranges::count(found, false) == 0;
  }

  ThreadPool& pool_;
  Pairing pairing_;
  std::vector<UsualModule> usual_;
  bool unstacks_ = false;  // GGUF stacks the experts that the checkpoint has apart.
  std::vector<std::string> undecoded_;
  std::vector<std::string> misshapen_;
  std::vector<PlacedTensor> copies_;
  std::set<std::string> copy_names_;
  std::map<std::string, size_t> by_name_;
  std::map<std::optional<uint64_t>, std::vector<size_t>> by_layer_;
  std::set<size_t> used_;
};

}  // namespace

Result<Pairing> pair_by_name(const OpenedModel& original, const OpenedModel& copy,
                             ThreadPool& pool) {
  return NamePairer(original, copy, pool).pair();
}

}  // namespace plumb
