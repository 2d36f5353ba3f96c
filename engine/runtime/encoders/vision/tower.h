#pragma once

#include <memory>

#include "base/json.h"
#include "base/progress.h"
#include "formats/gguf_reader.h"
#include "media/image_layout.h"
#include "model/config.h"
#include "runtime/encoders/processor.h"
#include "runtime/media.h"

namespace plumb {

using GoOn = std::function<Status()>;  // Fails once the work is no longer wanted.

// A vision tower on a device.
class ImageEncoder {
 public:
  virtual ~ImageEncoder() = default;

  // `go_on` may be empty. It is asked before each layer.
  virtual Result<Media> encode(const Tile& tile, const GoOn& go_on) = 0;
  Result<Media> encode(const Tile& tile) { return encode(tile, {}); }
};

// What a Hugging Face folder says about its tower.
struct TowerFolder {
  std::string name;
  Json config;
  Json preprocessor;  // preprocessor_config.json, or null.
  Json processor;     // processor_config.json, or null.
  std::vector<StoredTensor> tensors;
};

struct VisionDescription;

// A checked description of a vision tower and its projector. Copies are cheap.
class VisionTower {
 public:
  // Whether the files have one, even if it is of a kind that describe() refuses.
  static bool is_in(const GgufFile& file);

  static Result<VisionTower> describe(const GgufFile& file, Findings& warnings);
  static Result<VisionTower> describe(const TowerFolder& folder, Findings& warnings);

  ImageSettings settings() const;
  uint64_t output_width() const;
  uint64_t deep_layers() const;                                // As in Media.
  uint64_t tokens_for(uint64_t width, uint64_t height) const;  // Of a tile, in pixels.

  // Refuses the projector of another model.
  Status check_fits(const ModelConfig& text) const;

  // An upper bound on the host memory of load(), and of encoding a tile of `most_tokens`.
  uint64_t memory_for(uint64_t most_tokens, const Processor& processor) const;

  // Checks the fit and the memory, and then reads the weights, which it scans for damage.
  Result<std::unique_ptr<ImageEncoder>> load(const ModelConfig& text, uint64_t most_tokens,
                                             const Processor& processor, const Progress& progress,
                                             Findings& warnings) const;

 private:
  explicit VisionTower(std::shared_ptr<const VisionDescription> description)
      : description_(std::move(description)) {}

  std::shared_ptr<const VisionDescription> description_;
};

}  // namespace plumb
