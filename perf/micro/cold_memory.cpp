#include "perf/micro/cold_memory.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "base/sizes.h"

namespace plumb::micro {

Result<ColdMemory> ColdMemory::create(uint64_t bytes) {
  Pages pages = TRY(Pages::allocate(std::max(bytes, least_bytes)));
  // Bytes from 0x30 to 0x3F make a normal number below 2 of any f32, f16, bf16 or bare exponent.
  for (size_t i = 0; i < pages.size() / sizeof(uint64_t); ++i) {
    pages.as<uint64_t>()[i] = 0x3030303030303030 | (random_bits(1, i) & 0x0F0F0F0F0F0F0F0F);
  }
  return ColdMemory(std::move(pages));
}

const std::byte* ColdMemory::next(size_t bytes) {
  bytes = round_up(bytes, 64);
  if (bytes > pages_.size() - used_) used_ = 0;
  used_ += bytes;
  return pages_.data() + used_ - bytes;
}

std::vector<float> activations(size_t count) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(2 * random_fraction(2, i) - 1);
  return values;
}

Status check_ordinary(std::span<const float> results) {
  const auto normal = [](float x) { return std::isnormal(x); };
  const auto normal_or_zero = [](float x) { return std::isnormal(x) || x == 0; };
  if (std::ranges::any_of(results, normal) && std::ranges::all_of(results, normal_or_zero))
    return {};
  return failure(Code::internal_error, "the results are all zero, or some are not normal numbers");
}

}  // namespace plumb::micro
