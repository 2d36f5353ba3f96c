#include "cli/audio.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "diagnose/weight_scan.h"
#include "media/recording.h"
#include "platform/cpu.h"
#include "platform/file.h"
#include "platform/host.h"
#include "platform/memory.h"
#include "runtime/encoders/audio/encode_audio.h"

namespace plumb {
namespace {

uint64_t memory_left(const std::optional<uint64_t>& limit) {
  release_freed_memory();
  const uint64_t available = available_memory().value_or(UINT64_MAX);
  return limit ? std::min(available, *limit - std::min(*limit, resident_memory())) : available;
}

Result<SourcePtr> open_audio(const std::string& path, uint64_t memory) {
  if (path != "-") {
    if (auto file = open_file(path); file.ok()) return file;
  }
  // A pipe is read whole into a string, which briefly needs twice its size as it grows.
  const uint64_t most = std::min(audio::most_file_bytes, memory / 2);
  Result<std::string> bytes = read_stream(path, most);
  if (!bytes.ok() && bytes.finding().code == Code::limit_exceeded &&
      most < audio::most_file_bytes) {
    return failure(Code::insufficient_memory, "the piped audio does not fit the memory",
                   {{"file", path}, {"budget_bytes", memory}},
                   "give it as a file, or allow more memory");
  }
  return memory_source(path == "-" ? "standard input" : path, TRY(bytes));
}

Status check_encoding_memory(uint64_t needed, const std::optional<uint64_t>& limit) {
  const uint64_t left = memory_left(limit);
  if (needed <= left) return {};
  return failure(Code::insufficient_memory,
                 fmt::format("the audio encoder needs {}, and {} is available",
                             format_byte_size(needed), format_byte_size(left)),
                 {{"needed_bytes", needed}, {"budget_bytes", left}},
                 "use a shorter clip or fewer threads, or allow more memory");
}

}  // namespace

Result<std::vector<float>> audio_vectors(const ModelFiles& projector, const Options& options,
                                         Console& console) {
  if (projector.gguf() == nullptr) {
    return failure(Code::unsupported_feature, "only projectors in GGUF files are run",
                   {{"file", projector.name()}}, "give the mmproj file of an ultravox model");
  }
  GgufFile file = *projector.gguf();
  WeightScan scan(file.tensors, file.big_endian);
  for (StoredTensor& tensor : file.tensors) tensor.source = scan.scanning(tensor.source);
  const audio_encoder::Projector weights = TRY(audio_encoder::describe_projector(file));
  std::ranges::copy(weights.warnings, std::back_inserter(console.findings()));
  const PlacementRequest& request = options.placement;
  const cpu::Isa isa = TRY(cpu::choose_isa(request.isa));
  const size_t threads = request.threads ? *request.threads : usable_cores();
  const audio_encoder::Processor processor{isa, threads, request.precision};

  const SourcePtr source =
      TRY(open_audio(options.audio.value(), memory_left(request.memory_limit)));
  const audio::Recording recording = TRY(audio::examine_recording(source));
  TRY(check_encoding_memory(
      audio_encoder::encoding_memory(weights, recording.sample_count(), threads),
      request.memory_limit));
  console.show_findings();
  const std::vector<float> samples = TRY(audio::read_samples(recording));
  auto encoded = audio_encoder::encode_audio(weights, samples, processor, console.progress());
  // Damaged weights are the likely cause of values that are not finite.
  if (encoded.ok() || encoded.finding().code == Code::non_finite_activation)
    TRY(scan.finish(console.findings()));
  std::vector<float> vectors = TRY(encoded);
  console.set("audio", Json::Object{{"seconds", recording.seconds()},
                                    {"sample_rate", recording.rate},
                                    {"channels", recording.channels},
                                    {"vectors", vectors.size() / weights.output_width()}});
  return vectors;
}

}  // namespace plumb
