#pragma once

#include <algorithm>
#include <cmath>

#include "conformance/test_support/expect.h"
#include "formats/safetensors.h"
#include "media/recording.h"
#include "platform/file.h"

// What fixtures/make_audio_goldens.py has made.
namespace plumb {

constexpr const char* clip_path = PLUMB_FIXTURES "/audio/clip.wav";
constexpr const char* ultravox_path = PLUMB_FIXTURES "/audio/ultravox.gguf";

inline std::vector<float> samples_in(const SourcePtr& source) {
  return must(audio::read_samples(must(audio::examine_recording(source))));
}

inline std::vector<float> audio_golden(const std::string& name) {
  const auto file =
      must(read_safetensors(must(open_file(PLUMB_FIXTURES "/audio/goldens.safetensors"))));
  const auto found = std::ranges::find(file.tensors, name, &StoredTensor::name);
  const StoredTensor& tensor = file.tensors.at(found - file.tensors.begin());
  std::vector<float> values(tensor.bytes.size() / sizeof(float));
  must(tensor.source->read_at(tensor.bytes.begin, std::as_writable_bytes(std::span(values))));
  return values;
}

struct GoldenDistance {
  double largest = 0;
  double relative_rms = 0;
};

// Over the rows that the golden keeps.
inline GoldenDistance distance_from_golden(const std::string& name,
                                           const std::vector<float>& ours) {
  const std::vector<float> expected = audio_golden(name);
  const std::vector<float> rows = audio_golden(name + ".rows");
  const size_t width = expected.size() / rows.size();
  double largest = 0, errors = 0, squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error =
        ours.at(static_cast<size_t>(rows[i / width]) * width + i % width) - expected[i];
    if (!(std::abs(error) <= largest)) largest = std::abs(error);
    errors += error * error;
    squares += expected[i] * expected[i];
  }
  return {largest, std::sqrt(errors / squares)};
}

// The golden says how far rounding moved transformers' own f32 result from its f64 one. It sums in
// 16 lanes, and a sum in one would err sqrt(16) times as much; then both sides err, hence twice.
inline void expect_within_rounding(const std::string& name, const std::vector<float>& ours) {
  const double error = distance_from_golden(name, ours).relative_rms;
  ::testing::Test::RecordProperty("relative_rms", ::testing::PrintToString(error));
  EXPECT_LE(error, 2 * 4 * audio_golden(name + ".rounding").at(0));
}

}  // namespace plumb
