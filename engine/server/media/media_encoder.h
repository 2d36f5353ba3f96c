#pragma once

#include <mutex>

#include "generate/images/image_prompt.h"
#include "media/recording.h"

namespace plumb::server {

// For one request. docs/vision.md and docs/audio.md state these.
constexpr uint64_t most_media_parts = 64;
constexpr uint64_t most_served_pixels = uint64_t{1} << 26;  // Of each image.
constexpr uint64_t most_served_seconds = 600;
constexpr uint64_t most_served_samples = uint64_t{1} << 26;  // In all channels, as stored.

enum class Medium : uint8_t { image, audio };

// An image or a clip of a request.
struct MediaPart {
  std::string param;  // Where the body has it.
  SourcePtr source;
  // MediaEncoder::examine() sets one of these.
  std::shared_ptr<PromptImage> image = {};
  audio::Recording clip = {};
};

// What a chat's prompt has yet to have encoded.
struct PromptMedia {
  std::vector<MediaPart> parts;
  std::vector<uint64_t> places;  // The first position of each tile or clip.
};

using EncodedPart = std::vector<std::shared_ptr<const Media>>;  // For each of its tiles.

// What the model's placement has to allow for.
struct EncoderNeeds {
  uint64_t host_bytes = 0;  // Beyond what it holds already.
  uint64_t bytes_per_slot = 0;
  std::string gpu;  // The label of the one that it runs on, if any.
  uint64_t gpu_bytes = 0;
  uint64_t batch = 1;

  // Each slot may hold a context of vectors, and so may one request that waits.
  uint64_t host_bytes_for(uint64_t slots) const {
    return host_bytes + (slots + 1) * bytes_per_slot;
  }
};

struct EncoderSettings {
  PlacementRequest placement;
  uint64_t context = 0;
  std::optional<uint64_t> most_image_tokens;
};

// A vision tower or an audio encoder that requests share. It has a Device of its own, and runs on a
// request's thread, so replies under way go on meanwhile. Its const methods are thread-safe.
class MediaEncoder {
 public:
  // `files` are a projector, or a model with its own tower, and must outlive it.
  static Result<std::unique_ptr<MediaEncoder>> open(const ModelFiles& files,
                                                    const ModelConfig& model,
                                                    const EncoderSettings& settings,
                                                    Findings& warnings);
  virtual ~MediaEncoder() = default;

  virtual Medium medium() const = 0;

  // Checks a part and the limits, and keeps none of its pixels or samples.
  virtual Status examine(MediaPart& part, std::span<const MediaPart> earlier) const = 0;

  // `conversation` has a bare image part for each of `parts`, which have been examined.
  virtual Result<ImagePrompt> lay_out(const ChatTemplate& chat_template,
                                      const Conversation& conversation,
                                      std::span<const MediaPart> parts, const Tokenizer& tokenizer,
                                      const CheckText& check_text) const = 0;

  // Opens and tests the device. Only the thread that starts engines may call it.
  Result<EncoderNeeds> load(const Progress& progress, Findings& warnings) {
    const std::lock_guard lock(mutex_);
    return load_weights(progress, warnings);
  }

  // Thread-safe. It stops soon after `go_on` fails.
  Result<EncodedPart> encode(const MediaPart& part, const GoOn& go_on) {
    const std::lock_guard lock(mutex_);
    return encode_part(part, go_on);
  }

 private:
  virtual Result<EncoderNeeds> load_weights(const Progress& progress, Findings& warnings) = 0;
  virtual Result<EncodedPart> encode_part(const MediaPart& part, const GoOn& go_on) = 0;

  std::mutex mutex_;
};

}  // namespace plumb::server
