#pragma once

#include "base/byte_source.h"

namespace plumb {

// Describes the extra bytes of a file that is longer than `needed_bytes`. Up to `padding` bytes may
// follow the last tensor. It is an error only if the extra bytes mean that weights are misplaced.
std::optional<Finding> surplus_finding(const ByteSource& source, uint64_t needed_bytes,
                                       uint64_t padding);

}  // namespace plumb
