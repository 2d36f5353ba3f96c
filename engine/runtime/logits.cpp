#include "runtime/logits.h"

#include <bit>

namespace plumb {
namespace {

Status check_none_are_non_finite(uint64_t position, uint32_t count) {
  if (count == 0) return {};
  return failure(Code::non_finite_activation, "the model's output holds NaN or infinity",
                 {{"position", position}, {"non_finite_logits", count}});
}

}  // namespace

Result<std::vector<RowSummary>> Logits::summarize(std::span<const LogitsQuery> queries) {
  std::vector<RowSummary> summaries = TRY(ask_device(queries));
  uint32_t count = 0;
  for (const BlockSummary& block : summaries.front().blocks) count += block.non_finite;
  TRY(check_none_are_non_finite(position_, count));
  return summaries;
}

Status check_finite(uint64_t position, std::span<const float> logits) {
  constexpr uint32_t exponent = 0x7F800000;
  uint32_t count = 0;
  for (const float logit : logits) count += (std::bit_cast<uint32_t>(logit) & exponent) == exponent;
  return check_none_are_non_finite(position, count);
}

}  // namespace plumb
