#pragma once

#include "load/own_tower.h"
#include "media/tiling.h"
#include "runtime/encoders/vision/tower.h"
#include "runtime/placement.h"

namespace plumb {

// An image that was found sound, and how a model is to see it.
struct PromptImage {
  ImageFile file;
  Tiling tiling;
  uint64_t tile_tokens = 0;
  std::vector<std::shared_ptr<const Media>> encoded;  // For each tile, once that is done.

  uint64_t tokens() const { return tiling.tiles() * tile_tokens; }
};

using PromptImages = std::vector<std::shared_ptr<PromptImage>>;

uint64_t tokens_of(const PromptImages& images);
Json to_json(const PromptImages& images);

// Turns images into a model's vectors. It loads the tower when that is first needed, and knows the
// images that are still in use, and a few more, so that none is encoded twice.
class ImageReader {
 public:
  // `files` are a projector, or a model with its own tower. That runs on the request's first
  // device.
  static Result<ImageReader> open(const ModelFiles& files, const ModelConfig& model,
                                  const PlacementRequest& request, Findings& warnings);

  TowerKind kind() const { return settings_.kind; }
  const VisionTower& tower() const { return tower_; }

  // For towers that take images of any size: larger ones are scaled down to this.
  void limit_tokens(uint64_t most);
  uint64_t most_tile_tokens() const;
  uint64_t token_bytes() const;  // Of its vectors.

  // Quick: nothing is decoded. The second neither reads nor changes the known images.
  Result<std::shared_ptr<PromptImage>> examine(const ByteSource& source);
  Result<PromptImage> examine_anew(const ByteSource& source) const;

  // In Gemma the tokens of an image may see each other, and then have to run in one batch.
  bool tiles_run_whole() const {
    return kind() == TowerKind::gemma3 || kind() == TowerKind::gemma4;
  }
  uint64_t least_batch(const PromptImages& images) const;

  // `places` has the first position of each tile of each image.
  Result<std::vector<PlacedMedia>> encode(const PromptImages& images,
                                          std::span<const uint64_t> places,
                                          const Progress& progress, Findings& warnings);

  // For a server, which loads the tower before any image comes. Gives what it was to run on.
  Result<Processor> load(uint64_t tile_tokens, const Progress& progress, Findings& warnings);
  void unload() { encoder_.reset(); }
  Result<std::vector<std::shared_ptr<const Media>>> encode_loaded(const PromptImage& image,
                                                                  const GoOn& go_on);

  double encoding_ms() const { return encoding_ms_; }  // So far, without loading.

 private:
  ImageReader(const VisionTower& tower, ModelConfig model, PlacementRequest request);

  Result<std::vector<Tile>> tiles_of(const PromptImage& image) const;

  VisionTower tower_;
  ImageSettings settings_;
  ModelConfig model_;
  PlacementRequest request_;
  std::unique_ptr<ImageEncoder> encoder_;
  uint64_t loaded_tokens_ = 0;  // The largest tile that `encoder_` takes.
  PromptImages known_;          // The latest last.
  double encoding_ms_ = 0;
};

}  // namespace plumb
