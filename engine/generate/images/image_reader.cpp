#include "generate/images/image_reader.h"

#include <algorithm>

#include "formats/sniff.h"
#include "platform/process.h"
#include "runtime/encoders/stage.h"

namespace plumb {
namespace {

constexpr size_t unused_images_kept = 4;

Result<Json> json_if_there(const Folder& folder, std::string_view file) {
  if (!folder.has(file)) return Json();
  const SourcePtr source = TRY(folder.open(file));
  return read_model_json(*source);
}

Result<VisionTower> tower_in(const ModelFiles& files, Findings& warnings) {
  if (files.gguf() != nullptr) return VisionTower::describe(*files.gguf(), warnings);
  if (files.folder() == nullptr) {
    return failure(Code::unsupported_feature, "a vision tower is read from a GGUF file or a folder",
                   {{"file", files.name()}});
  }
  TowerFolder folder{files.name()};
  folder.config = TRY(files.settings());
  folder.preprocessor = TRY(json_if_there(*files.folder(), "preprocessor_config.json"));
  folder.processor = TRY(json_if_there(*files.folder(), "processor_config.json"));
  folder.tensors = TRY(files.tensors());
  return VisionTower::describe(folder, warnings);
}

Result<std::vector<std::shared_ptr<const Media>>> encode_tiles(ImageEncoder& encoder,
                                                               std::span<const Tile> tiles,
                                                               const Progress& progress,
                                                               const GoOn& go_on = {}) {
  constexpr std::string_view job = "encoding the image";
  const uint64_t tile_bytes = tiles.front().values.size() * sizeof(float);
  std::vector<std::shared_ptr<const Media>> encoded;
  for (const Tile& tile : tiles) {
    progress(job, encoded.size() * tile_bytes, tiles.size() * tile_bytes);
    TRY(check_interrupt());
    encoded.push_back(std::make_shared<const Media>(TRY(encoder.encode(tile, go_on))));
  }
  progress(job, tiles.size() * tile_bytes, tiles.size() * tile_bytes);
  return encoded;
}

}  // namespace

uint64_t tokens_of(const PromptImages& images) {
  uint64_t tokens = 0;
  for (const auto& image : images) tokens += image->tokens();
  return tokens;
}

Json to_json(const PromptImages& images) {
  Json::Array list;
  for (const auto& image : images) {
    const ImageSize size = image->file.size();
    list.emplace_back(
        Json::Object{{"width", size.width}, {"height", size.height}, {"tokens", image->tokens()}});
  }
  return list;
}

ImageReader::ImageReader(const VisionTower& tower, ModelConfig model, PlacementRequest request)
    : tower_(tower),
      settings_(tower.settings()),
      model_(std::move(model)),
      request_(std::move(request)) {}

Result<ImageReader> ImageReader::open(const ModelFiles& files, const ModelConfig& model,
                                      const PlacementRequest& request, Findings& warnings) {
  const VisionTower tower = TRY(tower_in(files, warnings));
  TRY(tower.check_fits(model));
  if (tower.settings().kind == TowerKind::qwen3vl && model.rope.axes.empty()) {
    return failure(Code::projector_mismatch,
                   "the tower's images need M-RoPE, which is not run for this architecture",
                   {{"file", files.name()}}, "use it with a Qwen3-VL or Qwen3.5 model");
  }
  return ImageReader(tower, model, request);
}

void ImageReader::limit_tokens(uint64_t most) {
  settings_.most_tokens = std::min(settings_.most_tokens, most);
  // A small image is scaled up, and its sides are then rounded up.
  settings_.least_tokens = std::min(settings_.least_tokens, settings_.most_tokens / 4);
}

uint64_t ImageReader::most_tile_tokens() const {
  const bool is_fixed = kind() == TowerKind::idefics3 || kind() == TowerKind::gemma3;
  return is_fixed ? tower_.tokens_for(settings_.tile, settings_.tile) : settings_.most_tokens;
}

uint64_t ImageReader::token_bytes() const {
  return tower_.output_width() * (1 + tower_.deep_layers()) * sizeof(float);
}

Result<PromptImage> ImageReader::examine_anew(const ByteSource& source) const {
  PromptImage image;
  image.file = TRY(examine_image(source));
  image.tiling = TRY(plan_tiling(settings_, image.file.size(), image.file.name));
  image.tile_tokens = tower_.tokens_for(image.tiling.tile.width, image.tiling.tile.height);
  return image;
}

Result<std::shared_ptr<PromptImage>> ImageReader::examine(const ByteSource& source) {
  auto image = std::make_shared<PromptImage>(TRY(examine_anew(source)));
  const auto same = std::ranges::find_if(
      known_, [&](const auto& known) { return known->file.bytes == image->file.bytes; });
  if (same != known_.end()) {
    std::rotate(same, same + 1, known_.end());
    return known_.back();
  }
  const auto is_unused = [](const auto& known) { return known.use_count() == 1; };
  while (static_cast<size_t>(std::ranges::count_if(known_, is_unused)) > unused_images_kept)
    known_.erase(std::ranges::find_if(known_, is_unused));
  known_.push_back(image);
  return image;
}

uint64_t ImageReader::least_batch(const PromptImages& images) const {
  uint64_t batch = 1;
  if (!tiles_run_whole()) return batch;
  for (const auto& image : images) batch = std::max(batch, image->tile_tokens);
  return batch;
}

Result<std::vector<Tile>> ImageReader::tiles_of(const PromptImage& image) const {
  const uint64_t needed =
      std::max(image.file.decoding_memory(), image.tiling.memory(image.file.size()));
  TRY(check_encoder_memory("image decoder", needed, memory_left_within(request_.memory_limit),
                           "scale the image down"));
  return make_tiles(TRY(decode_image(image.file)), image.tiling, settings_);
}

Result<Processor> ImageReader::load(uint64_t tile_tokens, const Progress& progress,
                                    Findings& warnings) {
  unload();
  Findings told_with_the_model;
  Processor processor = TRY(processor_for(request_, told_with_the_model));
  encoder_ = TRY(tower_.load(model_, tile_tokens, processor, progress, warnings));
  loaded_tokens_ = tile_tokens;
  return processor;
}

Result<std::vector<std::shared_ptr<const Media>>> ImageReader::encode_loaded(
    const PromptImage& image, const GoOn& go_on) {
  if (!encoder_) return failure(Code::server_unavailable, "the vision tower is not loaded");
  TRY(go_on());
  return encode_tiles(*encoder_, TRY(tiles_of(image)), ignore_progress, go_on);
}

Result<std::vector<PlacedMedia>> ImageReader::encode(const PromptImages& images,
                                                     std::span<const uint64_t> places,
                                                     const Progress& progress, Findings& warnings) {
  uint64_t largest_tile = 0;
  for (const auto& image : images) {
    if (image->encoded.empty()) largest_tile = std::max(largest_tile, image->tile_tokens);
  }
  std::vector<PlacedMedia> media;
  for (const auto& image : images) {
    if (image->encoded.empty()) {
      double began = monotonic_seconds();
      const std::vector<Tile> tiles = TRY(tiles_of(*image));
      encoding_ms_ += 1e3 * (monotonic_seconds() - began);
      if (!encoder_ || largest_tile > loaded_tokens_) TRY(load(largest_tile, progress, warnings));
      began = monotonic_seconds();
      image->encoded = TRY(encode_tiles(*encoder_, tiles, progress));
      encoding_ms_ += 1e3 * (monotonic_seconds() - began);
    }
    for (const auto& tile : image->encoded) media.push_back({places[media.size()], tile});
  }
  return media;
}

}  // namespace plumb
