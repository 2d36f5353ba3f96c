#pragma once

#include "diagnose/inspected_model.h"

// GGUF's `ssm_a` is -exp(A_log). With a positive one, a recurrent state grows without bound.
namespace plumb {

// None for an architecture that we do not run, which may store them otherwise.
std::vector<StoredTensor> decay_rates_of(const InspectedModel& inspected);

// One finding for all of them, since a converter does the same to each.
Status check_decay_rates(std::span<const StoredTensor> tensors);

}  // namespace plumb
