#include "server/media/media_encoder.h"

#include <fmt/core.h>

#include "diagnose/weight_scan.h"
#include "platform/host.h"
#include "runtime/encoders/audio/encode_audio.h"
#include "runtime/encoders/stage.h"

namespace plumb::server {
namespace {

// Enough to decode a phone's photo of 16 megapixels. A larger one is taken if there is room then.
constexpr uint64_t planned_decoding_bytes = 160 << 20;

class ServedTower final : public MediaEncoder {
 public:
  ServedTower(ImageReader reader, const EncoderSettings& settings)
      : reader_(std::move(reader)), context_(settings.context), batch_(settings.placement.batch) {
    if (settings.most_image_tokens) reader_.limit_tokens(*settings.most_image_tokens);
    tile_tokens_ = std::min(reader_.most_tile_tokens(), context_);
  }

  Medium medium() const override { return Medium::image; }

  Status examine(MediaPart& part, std::span<const MediaPart> /*earlier*/) const override {
    part.image = std::make_shared<PromptImage>(TRY(reader_.examine_anew(*part.source)));
    const ImageSize size = part.image->file.size();
    if (size.pixels() > most_served_pixels) {
      return failure(
          Code::limit_exceeded, "the image has more pixels than the server takes",
          {{"width", size.width}, {"height", size.height}, {"limit", most_served_pixels}},
          "scale it down");
    }
    const uint64_t tokens = part.image->tile_tokens;
    if (tokens > context_) return {};  // The whole prompt is refused, with its length.
    if (tokens > tile_tokens_) {
      return failure(Code::limit_exceeded, "the image is too long and narrow for so few tokens",
                     {{"tokens", tokens}, {"limit", tile_tokens_}},
                     "add a margin, or start the server with a larger --image-max-tokens");
    }
    if (!reader_.tiles_run_whole() || tokens <= batch_.value_or(tokens)) return {};
    return failure(Code::limit_exceeded,
                   "this model reads an image in one batch, which is too small",
                   {{"tokens", tokens}, {"batch", batch_.value()}},
                   fmt::format("start the server with --batch {}", tile_tokens_));
  }

  Result<ImagePrompt> lay_out(const ChatTemplate& chat_template, const Conversation& conversation,
                              std::span<const MediaPart> parts, const Tokenizer& tokenizer,
                              const CheckText& check_text) const override {
    PromptImages images;
    images.reserve(parts.size());
    for (const MediaPart& part : parts) images.push_back(part.image);
    Findings unspellable;
    return conversation_prompt(chat_template, conversation, images, reader_.kind(), tokenizer,
                               unspellable, check_text);
  }

 private:
  Result<EncoderNeeds> load_weights(const Progress& progress, Findings& warnings) override {
    reader_.unload();
    release_freed_memory();
    const uint64_t before = resident_memory();
    const Processor processor = TRY(reader_.load(tile_tokens_, progress, warnings));
    const uint64_t held = std::max(before, resident_memory()) - before;
    const uint64_t on_host = reader_.tower().memory_for(tile_tokens_, processor);
    EncoderNeeds needs{on_host - std::min(on_host, held) + planned_decoding_bytes,
                       context_ * reader_.token_bytes()};
    if (reader_.tiles_run_whole()) needs.batch = tile_tokens_;
    if (processor.backend.gpu) {
      needs.gpu = processor.backend.label;
      needs.gpu_bytes = reader_.tower().memory_for(tile_tokens_, {.threads = processor.threads});
    }
    return needs;
  }

  Result<EncodedPart> encode_part(const MediaPart& part, const GoOn& go_on) override {
    return reader_.encode_loaded(*part.image, go_on);
  }

  ImageReader reader_;
  uint64_t context_;
  std::optional<uint64_t> batch_;  // Unless the user gave it, it grows to fit a tile.
  uint64_t tile_tokens_ = 0;
};

// Resampling minutes of sound takes seconds. It ends at its next read once `go_on` fails.
class StoppableSource final : public ByteSource {
 public:
  StoppableSource(const ByteSource& source, const GoOn& go_on) : source_(source), go_on_(go_on) {}

  std::string name() const override { return source_.name(); }
  uint64_t size() const override { return source_.size(); }
  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    TRY(go_on_());
    return source_.read_at(offset, out);
  }

 private:
  const ByteSource& source_;
  const GoOn& go_on_;
};

class ServedAudioEncoder final : public MediaEncoder {
 public:
  ServedAudioEncoder(const GgufFile& file, audio_encoder::Projector projector,
                     EncoderSettings settings)
      : file_(file), projector_(std::move(projector)), settings_(std::move(settings)) {}

  Medium medium() const override { return Medium::audio; }

  Status examine(MediaPart& part, std::span<const MediaPart> earlier) const override {
    uint64_t samples_left = most_served_samples;
    double seconds = 0;
    for (const MediaPart& each : earlier) {
      samples_left -= each.clip.frames * each.clip.channels;
      seconds += each.clip.seconds();
    }
    part.clip = TRY(audio::examine_recording(part.source, samples_left));
    seconds += part.clip.seconds();
    if (seconds <= most_served_seconds) return {};
    return failure(Code::limit_exceeded, "the request has more audio than the server takes",
                   {{"seconds", seconds}, {"limit_seconds", most_served_seconds}},
                   "send it in several requests");
  }

  Result<ImagePrompt> lay_out(const ChatTemplate& chat_template, const Conversation& conversation,
                              std::span<const MediaPart> parts, const Tokenizer& tokenizer,
                              const CheckText& check_text) const override {
    std::vector<uint64_t> tokens;
    tokens.reserve(parts.size());
    for (const MediaPart& part : parts) tokens.push_back(tokens_in(part.clip));
    Findings unspellable;
    return audio_prompt(chat_template, conversation, tokens, tokenizer, unspellable, check_text);
  }

 private:
  uint64_t tokens_in(const audio::Recording& clip) const {
    return divide_up(clip.sample_count(), audio::piece_samples) * projector_.piece_vectors();
  }

  // The encoder reads a layer at a time for each clip, so no weights stay in needs.
  Result<EncoderNeeds> load_weights(const Progress& /*progress*/, Findings& warnings) override {
    const Tensor matrices[] = {projector_.encoder.convolutions[0].weight,
                               projector_.encoder.convolutions[1].weight, projector_.up.weight,
                               projector_.down.weight};
    Findings told_with_the_model;
    processor_ = TRY(self_tested(TRY(processor_for(settings_.placement, told_with_the_model)),
                                 projector_.encoder.layers, matrices, warnings));
    TRY(WeightScan(file_.tensors, file_.big_endian).finish(warnings));
    const uint64_t bytes = audio_encoder::encoding_memory(
        projector_, most_served_seconds * audio::sample_rate, processor_.threads);
    TRY(check_encoder_memory("audio encoder", bytes, processor_.free_bytes, "leave --mmproj out"));
    EncoderNeeds needs{bytes, settings_.context * projector_.output_width() * sizeof(float)};
    if (processor_.backend.gpu) {
      needs.gpu = processor_.backend.label;
      needs.gpu_bytes = bytes;
    }
    return needs;
  }

  Result<EncodedPart> encode_part(const MediaPart& part, const GoOn& go_on) override {
    audio::Recording clip = part.clip;
    clip.source = std::make_shared<StoppableSource>(*part.source, go_on);
    const std::vector<float> samples = TRY(audio::read_samples(clip));
    Media media{.tokens = tokens_in(clip)};
    for (size_t at = 0; at < samples.size(); at += audio::piece_samples) {
      TRY(go_on());
      const auto piece = std::span(samples).subspan(
          at, std::min<size_t>(audio::piece_samples, samples.size() - at));
      const std::vector<float> vectors =
          TRY(audio_encoder::encode_audio(projector_, piece, processor_, ignore_progress));
      media.vectors.insert(media.vectors.end(), vectors.begin(), vectors.end());
    }
    return EncodedPart{std::make_shared<const Media>(std::move(media))};
  }

  const GgufFile& file_;
  audio_encoder::Projector projector_;
  EncoderSettings settings_;
  Processor processor_;
};

}  // namespace

Result<std::unique_ptr<MediaEncoder>> MediaEncoder::open(const ModelFiles& files,
                                                         const ModelConfig& model,
                                                         const EncoderSettings& settings,
                                                         Findings& warnings) {
  const GgufFile* file = files.gguf();
  if (file == nullptr || VisionTower::is_in(*file)) {
    ImageReader reader = TRY(ImageReader::open(files, model, settings.placement, warnings));
    return std::make_unique<ServedTower>(std::move(reader), settings);
  }
  audio_encoder::Projector projector = TRY(audio_encoder::describe_projector(*file));
  warnings.insert(warnings.end(), projector.warnings.begin(), projector.warnings.end());
  return std::make_unique<ServedAudioEncoder>(*file, std::move(projector), settings);
}

}  // namespace plumb::server
