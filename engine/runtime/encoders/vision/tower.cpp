#include "runtime/encoders/vision/tower.h"

#include <fmt/core.h>

#include <algorithm>

#include "diagnose/weight_scan.h"
#include "platform/file.h"
#include "runtime/encoders/stage.h"
#include "runtime/encoders/vision/image_pass.h"

namespace plumb {
namespace {

Result<std::shared_ptr<const VisionDescription>> with_weights(
    VisionDescription tower, std::span<const StoredTensor> all_tensors) {
  for (const StoredTensor& tensor : all_tensors) {
    if (is_of_the_tower(tensor.name, tower.dialect)) tower.tensors.push_back(tensor);
  }
  tower.weights = TRY(bind_vision_weights(tower, tower.tensors));
  return std::make_shared<const VisionDescription>(std::move(tower));
}

// No key of a GGUF file says so, but the Gemma 4 models that have inputs for each layer are causal.
Sight sight_in(const ModelConfig& text, const VisionDescription& tower) {
  if (tower.kind() == TowerKind::gemma3) return Sight::whole;
  const bool is_bidirectional = tower.kind() == TowerKind::gemma4 &&
                                tower.keys.is_bidirectional.value_or(text.layer_input_width() == 0);
  return is_bidirectional ? Sight::whole_in_sliding_layers : Sight::causal;
}

}  // namespace

bool VisionTower::is_in(const GgufFile& file) {
  const Value* value = file.metadata.find("clip.has_vision_encoder");
  return value != nullptr && value->boolean() == true;
}

Result<VisionTower> VisionTower::describe(const GgufFile& file, Findings& warnings) {
  TRY(first_error(file.faults));
  if (!is_in(file)) {
    return failure(Code::projector_mismatch, "the projector has no encoder for images",
                   {{"file", file.name}, {"key", "clip.has_vision_encoder"}});
  }
  VisionDescription tower{file.name, Dialect::gguf, TRY(read_mmproj_keys(file, warnings))};
  tower.big_endian = file.big_endian;
  return VisionTower(TRY(with_weights(std::move(tower), file.tensors)));
}

Result<VisionTower> VisionTower::describe(const TowerFolder& folder, Findings& warnings) {
  const std::string config = join_path(folder.name, "config.json");
  if (!folder.config["vision_config"].is_object()) {
    return failure(Code::projector_mismatch, "the model has no vision tower",
                   {{"file", config}, {"key", "vision_config"}});
  }
  VisionKeys keys = TRY(read_vision_config(folder.config, config, warnings));
  // Newer folders have the one within the other.
  const Json& nested = folder.processor["image_processor"];
  if (!nested.is_object() && !folder.preprocessor.is_object()) {
    warnings.push_back(warning(Code::file_not_found,
                               "the folder has no preprocessor_config.json, so the family's usual "
                               "image settings are assumed",
                               {{"file", folder.name}}, "download that file too"));
  }
  const char* name = nested.is_object() ? "processor_config.json" : "preprocessor_config.json";
  TRY(read_preprocessor(nested.is_object() ? nested : folder.preprocessor,
                        join_path(folder.name, name), keys, warnings));
  return VisionTower(
      TRY(with_weights({folder.name, Dialect::hugging_face, std::move(keys)}, folder.tensors)));
}

ImageSettings VisionTower::settings() const { return description_->keys.image; }

uint64_t VisionTower::output_width() const {
  return description_->weights.merger.output.weight.rows;
}

uint64_t VisionTower::deep_layers() const { return description_->weights.deepstack.size(); }

uint64_t VisionTower::tokens_for(uint64_t width, uint64_t height) const {
  const uint64_t side = settings().patch * settings().merge;
  return width / side * (height / side);
}

Status VisionTower::check_fits(const ModelConfig& text) const {
  const std::string& file = description_->file;
  if (output_width() != text.d_model) {
    return failure(Code::projector_mismatch,
                   fmt::format("the projector gives vectors of width {}, and the model takes {}",
                               output_width(), text.d_model),
                   {{"projector", file},
                    {"tensor", description_->weights.merger.output.weight.name},
                    {"projector_width", output_width()},
                    {"model_width", text.d_model}});
  }
  if (deep_layers() <= text.layers.size()) return {};
  return failure(Code::projector_mismatch,
                 fmt::format("the projector has {} deepstack layers, and the model only {} in all",
                             deep_layers(), text.layers.size()),
                 {{"projector", file},
                  {"projector_deepstack_layers", deep_layers()},
                  {"model_layers", text.layers.size()}});
}

uint64_t VisionTower::memory_for(uint64_t most_tokens, const Processor& processor) const {
  if (most_tokens > most_patches / description_->patches_in_a_token()) return UINT64_MAX;
  return image_pass_bytes(*description_, most_tokens, processor);
}

Result<std::unique_ptr<ImageEncoder>> VisionTower::load(const ModelConfig& text,
                                                        uint64_t most_tokens,
                                                        const Processor& processor,
                                                        const Progress& progress,
                                                        Findings& warnings) const {
  const VisionDescription& tower = *description_;
  TRY(check_fits(text));
  if (const uint64_t limit = most_patches / tower.patches_in_a_token();
      most_tokens == 0 || most_tokens > limit) {
    return failure(Code::limit_exceeded, "an image's tokens are not within the limit",
                   {{"tokens", most_tokens}, {"limit", limit}});
  }
  std::vector<Tensor> matrices = tower.weights.outer_matrices();
  matrices.push_back(
      {"patches", &tensor_type(TypeId::f32), tower.patch_values(), tower.keys.config.d_model});
  const Processor tested = TRY(self_tested(processor, tower.weights.layers, matrices, warnings));
  TRY(check_encoder_memory("vision tower", memory_for(most_tokens, tested), tested.free_bytes,
                           "use a smaller image"));

  std::vector<StoredTensor> tensors = tower.tensors;
  std::vector<StoredTensor> scanned = tensors;
  // A clamp may well be infinite.
  std::erase_if(scanned, [](const StoredTensor& tensor) { return is_a_clamp(tensor.name); });
  WeightScan scan(std::move(scanned), tower.big_endian);
  for (StoredTensor& tensor : tensors) {
    if (!is_a_clamp(tensor.name)) tensor.source = scan.scanning(tensor.source);
  }
  const VisionWeights weights = TRY(bind_vision_weights(tower, tensors));
  auto pass = TRY(
      load_image_pass(description_, weights, sight_in(text, tower), most_tokens, tested, progress));
  TRY(scan.finish(warnings));
  return pass;
}

}  // namespace plumb
