#pragma once

#include <span>
#include <string_view>

#include "tokenizer/text_range.h"

namespace plumb {

// Where control tokens are not recognised, in a text or in a normalized part of it.
class PlainRanges {
 public:
  explicit PlainRanges(std::span<const TextRange> ranges) : ranges_(ranges) {}

  // Maps the ranges to `form`, the normalized form of a `part` of `text`. If normalizing did more
  // than add a prefix, the offsets are lost, so one plain byte makes all of it plain, to be safe.
  PlainRanges within(std::string_view text, std::string_view part, std::string_view form) const {
    PlainRanges inner(ranges_);
    const size_t begin = part.data() - text.data();
    inner.part_ = {begin, begin + part.size()};
    inner.aligned_ = form.ends_with(part);
    if (inner.aligned_) inner.prefix_ = form.size() - part.size();
    return inner;
  }

  bool touch(size_t begin, size_t end) const {
    const auto in_text = [&](size_t at) { return part_.begin + std::max(at, prefix_) - prefix_; };
    return overlaps(ranges_, aligned_ ? TextRange{in_text(begin), in_text(end)} : part_);
  }

 private:
  std::span<const TextRange> ranges_;
  TextRange part_;
  bool aligned_ = true;
  size_t prefix_ = 0;
};

}  // namespace plumb
