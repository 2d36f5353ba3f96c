#include "diagnose/decay_rates.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "diagnose/model_traits.h"

namespace plumb {

std::vector<StoredTensor> decay_rates_of(const InspectedModel& inspected) {
  if (!find_architecture(gguf_text(inspected, gguf_architecture_key), Dialect::gguf)) return {};
  std::vector<StoredTensor> rates;
  std::ranges::copy_if(inspected.tensors, std::back_inserter(rates), [](const StoredTensor& t) {
    return t.name.ends_with(".ssm_a") && !t.faulty && t.type != nullptr && t.type->runnable() &&
           element_count(t.sizes).value_or(UINT64_MAX) <= limits::width &&
           t.type->bytes_for(element_count(t.sizes).value_or(0)) == t.bytes.size() &&
           t.bytes.end <= t.source->size();
  });
  return rates;
}

Status check_decay_rates(std::span<const StoredTensor> tensors) {
  std::optional<Finding> finding;
  uint64_t wrong_tensors = 0;
  for (const StoredTensor& stored : tensors) {
    const Tensor tensor{stored.name, stored.type,   element_count(stored.sizes).value_or(0),
                        1,           stored.source, stored.bytes.begin};
    const std::vector<float> rates = TRY(tensor.read_floats());
    const auto positive = std::ranges::find_if(rates, [](float rate) { return rate > 0; });
    if (positive == rates.end() || wrong_tensors++ != 0) continue;
    finding = failure(
        Code::bad_metadata,
        fmt::format("tensor {} has a positive decay rate, so the recurrent state would overflow",
                    stored.name),
        {{"file", stored.source->name()},
         {"tensor", stored.name},
         {"head", static_cast<uint64_t>(positive - rates.begin())},
         {"value", *positive}},
        "download or convert the model again; a converter has to store -exp(A_log)");
  }
  if (!finding) return {};
  finding->add_evidence("tensor_count", wrong_tensors);
  return *finding;
}

}  // namespace plumb
