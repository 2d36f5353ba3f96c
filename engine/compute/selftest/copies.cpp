#include "compute/selftest/copies.h"

#include <fmt/core.h>

#include <algorithm>

#include "compute/selftest/seeded.h"

namespace plumb {
namespace {

Status send_through(Device& device, Buffer& buffer, Range tokens, Range columns,
                    std::vector<float>& values) {
  device.write(buffer, tokens, columns, values);
  std::ranges::fill(values, 0);
  return device.read(buffer, tokens, columns, values);
}

}  // namespace

Status try_copies(Device& from, Device& to, std::span<const CopySize> sizes) {
  uint64_t seed = 0;
  for (const auto [tokens, columns] : sizes) {
    const auto source = TRY(from.make_buffer(tokens, columns));
    const auto target = TRY(to.make_buffer(tokens, columns));
    for (const Range part : {Range{0, columns}, Range{columns / 3, columns}}) {
      const std::vector<float> pattern = seeded_floats(tokens * part.size(), ++seed);
      std::vector<float> values = pattern;
      TRY(send_through(from, *source, {0, tokens}, part, values));
      TRY(send_through(to, *target, {0, tokens}, part, values));
      if (values == pattern) continue;
      return failure(
          Code::device_transfer_corrupt,
          fmt::format("a pattern from {} to {} arrived changed", from.name(), to.name()),
          {{"bytes", values.size() * sizeof(float)},
           {"first_wrong_value", std::ranges::mismatch(values, pattern).in1 - values.begin()}});
    }
  }
  return {};
}

}  // namespace plumb
