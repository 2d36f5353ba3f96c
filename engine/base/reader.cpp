#include "base/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/sizes.h"

namespace plumb {

Status Reader::expect(uint64_t count, uint64_t count_limit, uint64_t width,
                      std::string_view what) const {
  if (count > count_limit) {
    return failure(
        Code::limit_exceeded, fmt::format("the size of {} is beyond the limit", what),
        {{"file", source_.name()}, {"offset", offset_}, {"size", count}, {"limit", count_limit}});
  }
  const uint64_t size = checked_multiply(count, width).value_or(UINT64_MAX);
  const uint64_t end = checked_add(offset_, size).value_or(UINT64_MAX);
  if (end > source_.size()) return truncated_file(source_.name(), source_.size(), end, what);
  if (end > limit_) {
    return failure(Code::limit_exceeded, "the header is longer than the limit",
                   {{"file", source_.name()}, {"needed_bytes", end}, {"limit", limit_}});
  }
  return {};
}

Status Reader::read(std::span<std::byte> out, std::string_view what) {
  constexpr uint64_t window_bytes = 64 << 10;
  TRY(expect(out.size(), UINT64_MAX, 1, what));
  if (out.size() > window_bytes) {
    TRY(source_.read_at(offset_, out));
  } else {
    if (offset_ + out.size() > window_offset_ + window_.size()) {
      std::vector<std::byte> window(std::min(window_bytes, source_.size() - offset_));
      TRY(source_.read_at(offset_, window));
      window_ = std::move(window);
      window_offset_ = offset_;
    }
    std::copy_n(window_.data() + (offset_ - window_offset_), out.size(), out.data());
  }
  offset_ += out.size();
  return {};
}

void Reader::take_buffered_strings(uint64_t count, uint64_t length_limit,
                                   std::vector<std::string>& out) {
  const uint64_t end = std::min(limit_, window_offset_ + window_.size());
  for (uint64_t length = 0; count > 0 && offset_ + sizeof(length) <= end; --count) {
    const char* at = reinterpret_cast<const char*>(window_.data()) + (offset_ - window_offset_);
    std::memcpy(&length, at, sizeof(length));
    if (length > std::min(length_limit, end - offset_ - sizeof(length))) return;
    out.emplace_back(at + sizeof(length), length);
    offset_ += sizeof(length) + length;
  }
}

Result<std::string> Reader::bytes(uint64_t count, uint64_t count_limit, std::string_view what) {
  TRY(expect(count, count_limit, 1, what));
  std::string text(count, '\0');
  TRY(read(std::as_writable_bytes(std::span(text)), what));
  return text;
}

}  // namespace plumb
