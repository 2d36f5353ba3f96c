#pragma once

#include "base/byte_source.h"

namespace plumb {

// Says what lies after the `needed_bytes` of a model that is longer. The last tensor may be
// followed by `padding` bytes, which are no surplus. It is an error only if the weights must be out
// of place.
std::optional<Finding> surplus_finding(const ByteSource& source, uint64_t needed_bytes,
                                       uint64_t padding);

}  // namespace plumb
