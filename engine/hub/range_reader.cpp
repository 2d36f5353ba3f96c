#include "hub/range_reader.h"

#include <algorithm>
#include <cstring>

#include "base/sizes.h"
#include "base/strings.h"
#include "hub/file_reply.h"

namespace plumb {
namespace {

constexpr uint64_t least_ahead = 64 << 10;
constexpr uint64_t most_ahead = 2 << 20;
constexpr uint64_t largest_piece = 16 << 20;
constexpr uint64_t kept_limit = 32 << 20;
constexpr uint64_t longest_detour = 16 << 20;  // The most bytes to skip if a server ignores ranges.

// A chat template may well start with a tag.
bool is_page(std::string_view name, std::string_view start) {
  return looks_like_web_page(start) &&
         (!name.ends_with(".jinja") ||
          lower_case(start.substr(0, sniffed_bytes)).find("html") != std::string::npos);
}

}  // namespace

class RangeReader::Source final : public ByteSource {
 public:
  Source(std::shared_ptr<RangeReader> reader, std::shared_ptr<Stream> stream)
      : reader_(std::move(reader)),
        stream_(std::move(stream)),
        size_(stream_->file.version.size.value_or(0)) {}

  std::string name() const override { return stream_->file.name; }
  uint64_t size() const override { return size_; }
  bool is_remote() const override { return true; }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    const uint64_t end = checked_add(offset, out.size()).value_or(UINT64_MAX);
    if (end > size_) return truncated_file(name(), size_, end, "the bytes asked for");
    return reader_->read(stream_, offset, out);
  }

 private:
  std::shared_ptr<RangeReader> reader_;
  std::shared_ptr<Stream> stream_;
  uint64_t size_;
};

Result<RangeReader::Opened> RangeReader::open(RemoteFile file, bool hurried) {
  const std::lock_guard lock(mutex_);
  const auto stream = std::make_shared<Stream>(Stream{std::move(file)});
  TRY(fetch(stream, {0, sniffed_bytes, least_ahead, hurried}));
  const RemoteFile& found = stream->file;
  // What a repository holds is the file itself, whatever it looks like.
  const bool trusted = found.immutable && found.version.size;
  if (!found.version.size || (!trusted && is_page(found.name, pieces_.front().bytes)))
    return web_page_in_place_of(found.url);
  return Opened{std::make_shared<Source>(shared_from_this(), stream), found.version.checksum};
}

Status RangeReader::read(const std::shared_ptr<Stream>& stream, uint64_t offset,
                         std::span<std::byte> out) {
  const std::lock_guard lock(mutex_);
  while (!out.empty()) {
    const auto held = std::ranges::find_if(pieces_, [&](const Piece& piece) {
      return piece.stream == stream && offset >= piece.offset &&
             offset - piece.offset < piece.bytes.size();
    });
    if (held == pieces_.end()) {
      TRY(fetch(stream, TRY(plan(*stream, offset, out.size()))));
    } else {
      pieces_.splice(pieces_.begin(), pieces_, held);
    }
    const Piece& piece = pieces_.front();
    const std::string_view part =
        std::string_view(piece.bytes).substr(offset - piece.offset, out.size());
    std::memcpy(out.data(), part.data(), part.size());
    offset += part.size();
    out = out.subspan(part.size());
  }
  return {};
}

// A header's length is known only at its end, so read-ahead grows as a sequential read goes on.
Result<RangeRequest> RangeReader::plan(const Stream& stream, uint64_t offset, uint64_t count) {
  const bool from_start = stream.file.ignores_ranges;
  if (from_start && offset > stream.run_end + longest_detour) {
    return failure(Code::download_failed,
                   "the server ignores ranges, and the bytes needed lie far into the file",
                   {{"file", stream.file.name}, {"offset", offset}},
                   "download the model with plumb pull, and give its path");
  }
  const uint64_t run = offset == stream.run_end ? stream.run_end - stream.run_begin : 0;
  const uint64_t ahead = std::clamp(2 * run, least_ahead, from_start ? largest_piece : most_ahead);
  const uint64_t left = stream.file.version.size.value_or(0) - offset;
  const uint64_t needed = std::min(count, largest_piece);
  return RangeRequest{offset, offset + needed, offset + std::min(left, std::max(needed, ahead))};
}

Status RangeReader::fetch(const std::shared_ptr<Stream>& stream, const RangeRequest& order) {
  TRY(given_up_);
  Result<std::string> bytes = fetch_range(client_, stream->file, order);
  if (!bytes.ok()) {
    // A file that is absent or forbidden says nothing about its neighbours.
    const Code code = bytes.finding().code;
    if (code != Code::file_not_found && code != Code::access_denied) given_up_ = bytes.status();
    return bytes.status();
  }
  if (order.first != stream->run_end) stream->run_begin = order.first;
  stream->run_end = order.first + bytes->size();
  bytes->shrink_to_fit();
  kept_bytes_ += bytes->size();
  pieces_.push_front({stream, order.first, bytes.take()});
  while (kept_bytes_ > kept_limit && pieces_.size() > 1) {
    kept_bytes_ -= pieces_.back().bytes.size();
    pieces_.pop_back();
  }
  return {};
}

}  // namespace plumb
