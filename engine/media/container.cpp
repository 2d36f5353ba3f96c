#include "media/container.h"

#include <algorithm>

#include "media/recording.h"

namespace plumb::audio {
namespace {

constexpr uint64_t chunk_header_bytes = 8;
constexpr int most_chunks = 1024;  // Before the samples.

// A source in which the four bytes at `at` read as `length`.
class WithLength final : public ByteSource {
 public:
  WithLength(SourcePtr source, uint64_t at, uint64_t length)
      : source_(std::move(source)), at_(at), length_(length) {}

  std::string name() const override { return source_->name(); }
  uint64_t size() const override { return source_->size(); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    TRY(source_->read_at(offset, out));
    for (uint64_t i = std::max(offset, at_); i < std::min(offset + out.size(), at_ + 4); ++i) {
      out[i - offset] = static_cast<std::byte>(length_ >> 8 * (i - at_) & 0xFF);
    }
    return {};
  }

 private:
  SourcePtr source_;
  uint64_t at_;
  uint64_t length_;
};

Finding cut_short(const ByteSource& source, uint64_t needed) {
  return bad_audio(source, "the audio file is cut short",
                   {{"file_bytes", source.size()}, {"needed_bytes", needed}});
}

Result<std::string> bytes_at(const ByteSource& source, uint64_t offset, size_t count) {
  if (offset + count > source.size()) return cut_short(source, offset + count);
  std::string bytes(count, '\0');
  TRY(source.read_at(offset, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    value |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
  return value;
}

struct RiffChunk {
  std::string id;
  uint64_t start = 0;  // Of its content.
  uint64_t length = 0;
};

Result<RiffChunk> chunk_at(const ByteSource& source, uint64_t offset) {
  const std::string header = TRY(bytes_at(source, offset, chunk_header_bytes));
  return RiffChunk{header.substr(0, 4), offset + header.size(), little_endian(header.substr(4))};
}

Result<uint64_t> frame_bytes_in(const ByteSource& source, const RiffChunk& format) {
  const std::string fields = TRY(bytes_at(source, format.start, 16));
  constexpr uint64_t plain[] = {1, 3, 6, 7, 0xFFFE};  // Integer, float, A-law, mu-law, extensible.
  const uint64_t tag = little_endian(fields.substr(0, 2));
  if (std::ranges::count(plain, tag) == 0) {
    return bad_audio(source, "the WAV file's samples are compressed", {{"format_tag", tag}});
  }
  return little_endian(fields.substr(12, 2));
}

// Whether a chunk or an ID3 tag starts at `offset`, and not more samples.
Result<bool> tags_start_at(const ByteSource& source, uint64_t offset) {
  if (offset + chunk_header_bytes > source.size()) return false;
  const RiffChunk next = TRY(chunk_at(source, offset));
  return next.id.starts_with("ID3") ||
         (next.start + next.length <= source.size() &&
          std::ranges::all_of(next.id, [](char c) { return c >= ' ' && c <= '~'; }));
}

// Writers to a pipe put 0, or all ones (ffmpeg), or about 2^31 (sox, arecord).
Result<bool> length_is_unknown(const ByteSource& source, const RiffChunk& data) {
  if (data.length == 0) return !TRY(tags_start_at(source, data.start));
  return data.start + data.length > source.size() &&
         (data.length == 0xFFFFFFFF || (data.length >= 0x7FFF0000 && data.length <= 0x80000000));
}

// A recorder that was killed leaves a length that is too small, and the rest would be dropped.
Status check_stated_length(const ByteSource& source, const RiffChunk& data) {
  constexpr uint64_t most_padding = 4096;
  const uint64_t end = data.start + data.length;
  if (end > source.size()) return cut_short(source, end);
  if (source.size() - end <= most_padding || TRY(tags_start_at(source, end)) ||
      TRY(tags_start_at(source, end + data.length % 2))) {
    return {};
  }
  Finding finding = bad_audio(source, "the WAV file goes on past the length that its header states",
                              {{"file_bytes", source.size()}, {"stated_bytes", end}});
  finding.fix = "mend it with ffmpeg -ignore_length 1 -i INPUT out.wav";
  return finding;
}

Result<SourcePtr> with_whole_data(const SourcePtr& source, const RiffChunk& data,
                                  uint64_t frame_bytes) {
  if (!TRY(length_is_unknown(*source, data))) {
    TRY(check_stated_length(*source, data));
    return source;
  }
  const uint64_t rest = source->size() - data.start;
  const uint64_t extra = rest % frame_bytes;
  const bool is_padding = extra == 1 && rest % 2 == 0;
  if (extra != 0 && !is_padding) return cut_short(*source, source->size() - extra + frame_bytes);
  return std::make_shared<WithLength>(source, data.start - 4, rest - extra);
}

Result<SourcePtr> checked_wav(const SourcePtr& source) {
  uint64_t frame_bytes = 0;
  uint64_t offset = 12;
  for (int count = 0; count < most_chunks; ++count) {
    const RiffChunk chunk = TRY(chunk_at(*source, offset));
    if (chunk.id == "fmt ") frame_bytes = TRY(frame_bytes_in(*source, chunk));
    if (chunk.id == "data" && frame_bytes != 0) return with_whole_data(source, chunk, frame_bytes);
    if (chunk.id == "data") break;
    offset = chunk.start + round_up(chunk.length, 2);
  }
  return bad_audio(*source, "the WAV file does not have a format followed by samples");
}

}  // namespace

Finding bad_audio(const ByteSource& source, std::string message, Evidence evidence) {
  evidence.insert(evidence.begin(), {"file", source.name()});
  return failure(Code::bad_audio, std::move(message), std::move(evidence));
}

Result<SourcePtr> checked_container(const SourcePtr& source) {
  if (source->size() == 0) return bad_audio(*source, "the audio file is empty");
  const std::string magic = TRY(bytes_at(*source, 0, std::min<uint64_t>(12, source->size())));
  const bool is_wav = magic.starts_with("RIFF") && (magic.size() < 12 || magic.ends_with("WAVE"));
  if (!is_wav && !magic.starts_with("fLaC")) {
    return bad_audio(*source, "the audio file is neither WAV nor FLAC");
  }
  if (source->size() > most_file_bytes) {
    return failure(
        Code::limit_exceeded, "the audio file is too large",
        {{"file", source->name()}, {"file_bytes", source->size()}, {"limit", most_file_bytes}},
        "cut it, or shrink it with ffmpeg -i INPUT -ac 1 -ar 16000 out.wav");
  }
  if (is_wav) return checked_wav(source);
  return source;
}

}  // namespace plumb::audio
