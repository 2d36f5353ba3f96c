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
                                                               const Progress& progress) {
  constexpr std::string_view job = "encoding the image";
  const uint64_t tile_bytes = tiles.front().values.size() * sizeof(float);
  std::vector<std::shared_ptr<const Media>> encoded;
  for (const Tile& tile : tiles) {
    progress(job, encoded.size() * tile_bytes, tiles.size() * tile_bytes);
    TRY(check_interrupt());
    encoded.push_back(std::make_shared<const Media>(TRY(encoder.encode(tile))));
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

Result<std::shared_ptr<PromptImage>> ImageReader::examine(const ByteSource& source) {
  auto image = std::make_shared<PromptImage>();
  image->file = TRY(examine_image(source));
  const auto same = std::ranges::find_if(
      known_, [&](const auto& known) { return known->file.bytes == image->file.bytes; });
  if (same != known_.end()) {
    std::rotate(same, same + 1, known_.end());
    return known_.back();
  }
  image->tiling = TRY(plan_tiling(settings_, image->file.size(), image->file.name));
  image->tile_tokens = tower_.tokens_for(image->tiling.tile.width, image->tiling.tile.height);
  const auto is_unused = [](const auto& known) { return known.use_count() == 1; };
  while (static_cast<size_t>(std::ranges::count_if(known_, is_unused)) > unused_images_kept)
    known_.erase(std::ranges::find_if(known_, is_unused));
  known_.push_back(image);
  return image;
}

// In Gemma the tokens of an image may see each other, and then have to run together.
uint64_t ImageReader::least_batch(const PromptImages& images) const {
  uint64_t batch = 1;
  if (kind() != TowerKind::gemma3 && kind() != TowerKind::gemma4) return batch;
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

Status ImageReader::load_for(uint64_t tile_tokens, const Progress& progress, Findings& warnings) {
  if (encoder_ && tile_tokens <= loaded_tokens_) return {};
  encoder_.reset();
  Findings told_with_the_model;
  const Processor processor = TRY(processor_for(request_, told_with_the_model));
  encoder_ = TRY(tower_.load(model_, tile_tokens, processor, progress, warnings));
  loaded_tokens_ = tile_tokens;
  return {};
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
      TRY(load_for(largest_tile, progress, warnings));
      began = monotonic_seconds();
      image->encoded = TRY(encode_tiles(*encoder_, tiles, progress));
      encoding_ms_ += 1e3 * (monotonic_seconds() - began);
    }
    for (const auto& tile : image->encoded) media.push_back({places[media.size()], tile});
  }
  return media;
}

}  // namespace plumb
