#include "media/recording.h"

#include <samplerate.h>
#include <sndfile.h>

#include <algorithm>
#include <cmath>

#include "media/container.h"
#include "platform/process.h"

namespace plumb::audio {
namespace {

// A file as libsndfile decodes it, a stretch at a time.
class SoundFile {
 public:
  SoundFile() = default;
  SoundFile(const SoundFile&) = delete;
  SoundFile& operator=(const SoundFile&) = delete;
  ~SoundFile() {
    if (file_ != nullptr) sf_close(file_);
  }

  Status open(const SourcePtr& source) {
    source_ = TRY(checked_container(source));
    SF_VIRTUAL_IO io{length, seek, read, nullptr, tell};
    file_ = sf_open_virtual(&io, SFM_READ, &info_, this);
    TRY(state());
    interleaved_.resize(stretch * info_.channels);
    return {};
  }

  const SF_INFO& info() const { return info_; }
  uint64_t frames_read() const { return frames_read_; }

  // The mean of the channels for some more frames; empty at the end.
  Result<std::vector<float>> next() {
    TRY(check_interrupt());
    const sf_count_t frames = sf_readf_float(file_, interleaved_.data(), stretch);
    TRY(state());
    std::vector<float> mono(frames);
    const float* sample = interleaved_.data();
    for (float& mean : mono) {
      double sum = 0;
      for (int channel = 0; channel < info_.channels; ++channel, ++sample) {
        // Full scale is 1, but some writers keep the scale of 32-bit integers.
        if (!(std::abs(*sample) <= 0x1p31F)) {
          return bad_audio(*source_, "the audio has a sample that is not finite, or absurdly large",
                           {{"frame", frames_read_}, {"channel", channel}});
        }
        sum += *sample;
      }
      mean = static_cast<float>(sum / info_.channels);
      ++frames_read_;
    }
    return mono;
  }

 private:
  static constexpr size_t stretch = 1024;

  Status state() const {
    TRY(reading_);
    if (file_ != nullptr && sf_error(file_) == SF_ERR_NO_ERROR) return {};
    return bad_audio(*source_, "the audio file is damaged", {{"reason", sf_strerror(file_)}});
  }

  static SoundFile& of(void* self) { return *static_cast<SoundFile*>(self); }
  static sf_count_t length(void* self) { return static_cast<sf_count_t>(of(self).source_->size()); }
  static sf_count_t tell(void* self) { return of(self).position_; }

  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(self) : length(self);
    sf_count_t to = 0;
    if (__builtin_add_overflow(from, offset, &to) || to < 0) return -1;
    return of(self).position_ = to;
  }

  static sf_count_t read(void* out, sf_count_t wanted, void* self) {
    SoundFile& file = of(self);
    const sf_count_t count = std::min(wanted, length(self) - file.position_);
    if (count <= 0 || !file.reading_.ok()) return 0;
    file.reading_ = file.source_->read_at(
        file.position_, {static_cast<std::byte*>(out), static_cast<size_t>(count)});
    if (!file.reading_.ok()) return 0;
    file.position_ += count;
    return count;
  }

  SourcePtr source_;
  sf_count_t position_ = 0;
  Status reading_;  // To libsndfile, a read that failed is just the end.
  SF_INFO info_{};
  SNDFILE* file_ = nullptr;
  std::vector<float> interleaved_;
  uint64_t frames_read_ = 0;
};

double ratio_from(uint64_t rate) { return double{sample_rate} / static_cast<double>(rate); }

Status copy_samples(SoundFile& file, std::span<float> out) {
  for (std::vector<float> mono; !(mono = TRY(file.next())).empty();) {
    const size_t count = std::min(mono.size(), out.size());
    std::copy_n(mono.begin(), count, out.begin());
    out = out.subspan(count);
  }
  return {};
}

Status resample(SoundFile& file, std::span<float> out) {
  int error = 0;
  const std::unique_ptr<SRC_STATE, decltype(&src_delete)> converter(
      src_new(SRC_SINC_BEST_QUALITY, 1, &error), src_delete);
  SRC_DATA step{.src_ratio = ratio_from(file.info().samplerate)};
  std::vector<float> mono;
  while (error == 0 && !out.empty()) {
    if (step.input_frames == 0) {
      mono = TRY(file.next());
      if (mono.empty()) mono.resize(256);  // Silence pushes the end through the filter.
      step.data_in = mono.data();
      step.input_frames = static_cast<long>(mono.size());
    }
    step.data_out = out.data();
    step.output_frames = static_cast<long>(out.size());
    error = src_process(converter.get(), &step);
    step.data_in += step.input_frames_used;
    step.input_frames -= step.input_frames_used;
    out = out.subspan(step.output_frames_gen);
  }
  if (error != 0) {
    return failure(converter ? Code::internal_error : Code::insufficient_memory,
                   "the audio could not be resampled", {{"reason", src_strerror(error)}});
  }
  while (!TRY(file.next()).empty()) continue;
  return {};
}

}  // namespace

Result<Recording> examine_recording(const SourcePtr& source, uint64_t most_samples) {
  SoundFile file;
  TRY(file.open(source));
  const SF_INFO& info = file.info();
  const auto rate = static_cast<uint64_t>(info.samplerate);
  if (info.samplerate <= 0 || src_is_valid_ratio(ratio_from(rate)) == 0) {
    return bad_audio(*source, "the sample rate is too far from 16 kHz to be converted",
                     {{"sample_rate", info.samplerate}});
  }
  while (!TRY(file.next()).empty()) {
    if (file.frames_read() * static_cast<uint64_t>(info.channels) > most_samples) {
      return failure(Code::limit_exceeded, "the audio has more samples than the limit",
                     {{"file", source->name()}, {"limit", most_samples}},
                     "cut it, or shrink it with ffmpeg -i INPUT -ac 1 -ar 16000 out.wav");
    }
    if (file.frames_read() <= most_seconds * rate) continue;
    return failure(Code::limit_exceeded, "the audio is longer than an hour",
                   {{"file", source->name()}, {"limit_seconds", most_seconds}},
                   "cut it into shorter clips");
  }
  const uint64_t frames = file.frames_read();
  // A FLAC file that went through a pipe states no length.
  if (info.frames != SF_COUNT_MAX && frames < static_cast<uint64_t>(info.frames)) {
    return bad_audio(*source, "the audio file is cut short",
                     {{"frames", frames}, {"stated_frames", info.frames}});
  }
  if (frames == 0) return bad_audio(*source, "the audio file has no samples");
  return Recording{source, rate, static_cast<uint64_t>(info.channels), frames};
}

Result<std::vector<float>> read_samples(const Recording& recording) {
  SoundFile file;
  TRY(file.open(recording.source));
  std::vector<float> samples(recording.sample_count());
  TRY(recording.rate == sample_rate ? copy_samples(file, samples) : resample(file, samples));
  if (file.frames_read() != recording.frames) {
    return bad_audio(*recording.source, "the audio file changed while it was read");
  }
  return samples;
}

}  // namespace plumb::audio
