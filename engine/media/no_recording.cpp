#include "media/recording.h"

namespace plumb::audio {
namespace {

Finding built_without_audio() {
  return failure(Code::unsupported_feature, "this build of Plumbline cannot read audio",
                 {{"option", "PLUMB_AUDIO"}},
                 "install libsndfile and libsamplerate, and build with -DPLUMB_AUDIO=ON");
}

}  // namespace

Result<Recording> examine_recording(const SourcePtr& /*source*/, uint64_t /*most_samples*/) {
  return built_without_audio();
}

Result<std::vector<float>> read_samples(const Recording& /*recording*/) {
  return built_without_audio();
}

}  // namespace plumb::audio
