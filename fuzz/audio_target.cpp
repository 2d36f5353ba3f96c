#include "fuzz/audio_target.h"

#include <algorithm>
#include <cmath>

#include "fuzz/promises.h"
#include "platform/file.h"
#include "runtime/encoders/audio/encode_audio.h"

namespace plumb::fuzz {
namespace {

bool only_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

bool try_recording(const SourcePtr& source) {
  const auto recording = audio::examine_recording(source);
  if (!accepted(recording)) return false;
  if (recording->frames > 1 << 16 || recording->seconds() > 2) return true;  // Resampling is slow.
  const auto samples = audio::read_samples(*recording);
  promise(succeeded_if_read(samples), "a recording that was found sound can be read");
  promise(!samples.ok() || (!samples->empty() && only_finite(*samples)), "samples are finite");
  return true;
}

bool try_projector(const SourcePtr& source, bool run) {
  const auto file = examine_gguf(source);
  if (!accepted(file)) return false;
  const auto projector = audio_encoder::describe_projector(*file);
  if (!accepted(projector)) return false;
  const float samples[] = {0.5F, -0.25F};
  if (audio_encoder::encoding_memory(*projector, std::size(samples), 1) > 40 << 20 || !run)
    return true;
  const auto vectors = audio_encoder::encode_audio(*projector, samples,
                                                   {cpu::usable_isas().front()}, ignore_progress);
  promise(!accepted(vectors) || only_finite(*vectors), "vectors are finite");
  return true;
}

}  // namespace

bool fuzz_audio(const Files& files) {
  const SourcePtr source = source_of(files[0]);
  if (files[0].bytes.starts_with("GGUF")) return try_projector(source, files[0].thorough);
  return try_recording(source);
}

void add_audio_seeds(Seeds& seeds, const std::string& folder) {
  const auto bytes = [&](const char* name) {
    return read_stream(join_path(folder, name), 1 << 20).take();
  };
  const std::string projector = bytes("ultravox.gguf");
  seeds.insert({"audio", {{"mmproj", projector.substr(0, 4096), projector.size()}}});
  if constexpr (PLUMB_HAS_AUDIO == 0) return;

  seeds.insert({"audio", {{"flac", bytes("clip.flac")}}});
  const std::string wav = bytes("clip.wav");
  seeds.insert({"audio", {{"wav", wav.substr(0, 256), wav.size()}}});
  std::string piped = wav.substr(0, 44 + 256).replace(40, 4, "\xFF\xFF\xFF\xFF");
  seeds.insert({"audio", {{"piped", piped}}});
  seeds.insert({"audio", {{"resampled", piped.replace(24, 2, "\x44\xAC")}}});
  seeds.insert({"audio", {{"mu-law", piped.replace(20, 1, "\x07").replace(34, 1, "\x08")}}});
  seeds.insert({"audio", {{"unsound-cut", wav.substr(0, 256)}}});
}

}  // namespace plumb::fuzz
