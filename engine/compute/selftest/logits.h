#pragma once

#include "compute/selftest/operations.h"

namespace plumb {

// Of Device::cap_logits() and Device::summarize_logits().
void add_logits_tests(std::vector<OperationTest>& tests);

}  // namespace plumb
