#include "model/formats/hadamard_keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>

#include "model/formats/setting_account.h"

namespace plumb {
namespace {

constexpr std::string_view hadamard_prefix = "prism.hadamard";
constexpr const char* walsh_hadamard = "normalized-sylvester-walsh-hadamard";
constexpr const char* input_axis = "input-last-dimension";
constexpr std::string_view latent_table = "token_embd.weight";

// Matrices that multiply, and the embedding, which is looked up. Both are folded alike.
constexpr std::string_view folded_key = "weight_names";
constexpr std::string_view latent_key = "inverse_weight_names";

class HadamardKeys {
 public:
  HadamardKeys(const GgufFile& file, Findings& found)
      : file_(file), keys_(file.metadata, hadamard_prefix, file.name, found) {}

  Status fold(Model& model) {
    if (keys_.unread().empty()) return {};
    TRY(read_transform());
    if (has_signs_) TRY(read_signs());
    const std::set<std::string_view> folded = TRY(names(folded_key));
    const std::set<std::string_view> latent = TRY(names(latent_key));
    if (folded.empty()) return keys_.bad(folded_key, "is missing or empty");
    if (latent.size() > latent.count(latent_table))
      return keys_.bad(latent_key, "names another tensor than the embedding");
    const bool is_tied =
        std::ranges::count(file_.tensors, "output.weight", &StoredTensor::name) == 0;
    if (file_.complete) TRY(check_tying(is_tied && !latent.empty()));
    const bool is_grouped = TRY(keys_.flag("gdn_v_grouped", false));

    for (const TensorSpec& spec : tensor_specs(model.config)) {
      if (model.find(spec.key) == nullptr) continue;
      Tensor& tensor = model.tensors.at(spec.key);
      const bool is_table =
          spec.key.role == Role::embedding || spec.key.role == Role::layer_input_table;
      if (folded.contains(tensor.name)) {
        if (is_table || spec.kind != TensorKind::matrix || spec.is_per_head)
          return about(tensor.name, folded_key, "names a tensor that cannot be folded");
      } else if (!latent.contains(tensor.name)) {
        continue;
      }
      // The heads' outputs come in tiled order, but the fold was made in transformers'.
      Transposition order;
      if (is_grouped && spec.key.role == Role::delta_output) {
        const auto& delta = *model.config.layers[spec.key.layer].block<DeltaNetConfig>();
        order = delta.tiling(delta.value_size());
      }
      tensor.transform = TRY(transform_for(tensor, order));
    }
    keys_.skip({"sign_widths", "sign_values"});
    report_unread_settings(keys_);
    return {};
  }

 private:
  Finding about(std::string_view tensor, std::string_view key, std::string_view problem) const {
    Finding finding = keys_.bad(key, fmt::format("{}: {}", problem, tensor));
    finding.add_evidence("tensor", tensor);
    return finding;
  }

  // Settings has only the first items of a long list.
  const Value& list(std::string_view key) const {
    static const Value none;
    keys_.skip({key});
    const Value* value = file_.metadata.find(keys_.full_name(key));
    return value != nullptr ? *value : none;
  }

  Status read_transform() {
    version_ = TRY(keys_.count("version", UINT32_MAX));
    if (version_ > 2) return keys_.unsupported("version", "a later kind of Hadamard transform");
    for (const auto& [key, known] :
         {std::pair("transform", walsh_hadamard), {"axis", input_axis}}) {
      if (keys_.get(key).is_null()) return keys_.bad(key, "is missing");
      if (keys_.get(key).text() != known)
        return keys_.unsupported(key, "another kind of Hadamard transform");
    }
    block_ = TRY(keys_.count("block_size", Hadamard::largest_block));
    if (!std::has_single_bit(block_)) return keys_.bad("block_size", "is not a power of two");
    const Json mode = keys_.get("sign_mode");
    has_signs_ = mode.text() == "explicit";
    if (has_signs_ || mode.text() == "identity") return {};
    return keys_.bad("sign_mode", "is neither identity nor explicit");
  }

  // The signs for each width of input follow each other.
  Status read_signs() {
    const Value& widths = list("sign_widths");
    const Value& values = list("sign_values");
    size_t next = 0;
    for (size_t i = 0; i < widths.size(); ++i) {
      const int64_t given = widths.integer(i).value_or(0);
      const auto width = static_cast<uint64_t>(given);
      if (given <= 0 || width % block_ != 0 || signs_.contains(width))
        return keys_.bad("sign_widths", "is not a list of different multiples of the block size");
      if (width > values.size() - next)
        return keys_.bad("sign_values", "has fewer signs than the widths add up to");
      for (std::vector<int8_t>& signs = signs_[width]; signs.size() < width;) {
        const int64_t sign = values.integer(next++).value_or(0);
        if (sign != 1 && sign != -1) return keys_.bad("sign_values", "holds more than 1 and -1");
        signs.push_back(static_cast<int8_t>(sign));
      }
    }
    if (next == values.size()) return {};
    return keys_.bad("sign_values", "has more signs than the widths add up to");
  }

  // The file has them all, though the model may skip some, as in a prediction layer.
  Result<std::set<std::string_view>> names(std::string_view key) const {
    std::set<std::string_view> stored;
    for (const StoredTensor& tensor : file_.tensors) stored.insert(tensor.name);
    const Value& value = list(key);
    std::set<std::string_view> all;
    for (size_t i = 0; i < value.size(); ++i) {
      const std::optional<std::string_view> name = value.text(i);
      if (!name) return keys_.bad(key, "is not a list of names");
      if (!all.insert(*name).second) return about(*name, key, "names a tensor twice");
      if (file_.complete && !stored.contains(*name))
        return about(*name, key, "names a tensor that the file lacks");
    }
    return all;
  }

  // An engine that knows only version 1 would not transform the input of a tied output.
  Status check_tying(bool is_tied_and_folded) const {
    if (TRY(keys_.flag("tied_output", false)) != is_tied_and_folded)
      return keys_.bad("tied_output", "must be true just if a folded embedding is the output too");
    if ((version_ == 2) == is_tied_and_folded) return {};
    return keys_.bad("version", "must be 2 with a tied output, and else 1");
  }

  Result<std::shared_ptr<const Hadamard>> transform_for(const Tensor& tensor, Transposition order) {
    if (tensor.columns % block_ != 0)
      return about(tensor.name, "block_size", "does not divide the columns of a matrix");
    if (has_signs_ && !signs_.contains(tensor.columns))
      return about(tensor.name, "sign_widths", "lacks the width of a matrix");
    std::shared_ptr<const Hadamard>& made = made_[{tensor.columns, order.is_none()}];
    if (!made) {
      made = std::make_shared<Hadamard>(Hadamard{
          block_, has_signs_ ? signs_[tensor.columns] : std::vector<int8_t>(tensor.columns, 1),
          order});
    }
    return made;
  }

  const GgufFile& file_;
  Settings keys_;
  uint64_t version_ = 0;
  uint64_t block_ = 0;
  bool has_signs_ = false;
  std::map<uint64_t, std::vector<int8_t>> signs_;  // By width.
  std::map<std::pair<uint64_t, bool>, std::shared_ptr<const Hadamard>> made_;
};

}  // namespace

Status read_hadamard_keys(const GgufFile& file, Model& model, Findings& found) {
  return HadamardKeys(file, found).fold(model);
}

void write_hadamard_keys(const std::map<std::string, const Hadamard*>& folded, bool is_tied,
                         Metadata& metadata) {
  if (folded.empty()) return;
  std::vector<std::string> names;
  std::vector<int32_t> widths;
  std::vector<int32_t> signs;
  bool is_grouped = false;
  for (const auto& [name, transform] : folded) {
    if (name != latent_table) names.push_back(name);
    is_grouped |= !transform->order.is_none();
    const auto width = static_cast<int32_t>(transform->signs.size());
    if (std::ranges::count(widths, width) != 0) continue;
    widths.push_back(width);
    signs.insert(signs.end(), transform->signs.begin(), transform->signs.end());
  }
  const bool is_latent = names.size() != folded.size();
  const SettingsWriter set(metadata, hadamard_prefix);
  set("version", uint32_t{is_latent && is_tied ? 2U : 1U});
  set("tied_output", is_latent && is_tied);
  set("block_size", folded.begin()->second->block);
  set("transform", Value::of(walsh_hadamard));
  set("axis", Value::of(input_axis));
  set("sign_mode", Value::of("explicit"));
  set("sign_widths", Value::array_of(widths));
  set("sign_values", Value::array_of(signs));
  set(folded_key, Value::array_of(std::move(names)));
  set.erase(latent_key);
  if (is_latent) set(latent_key, Value::array_of(std::vector{std::string(latent_table)}));
  set("gdn_v_grouped", is_grouped);
}

}  // namespace plumb
