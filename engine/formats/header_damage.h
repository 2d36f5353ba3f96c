#pragma once

#include <cstdint>
#include <optional>

#include "base/byte_source.h"

// A parser reports the first field that makes no sense. These look for what happened to the file.
namespace plumb {

// The real cause if one shows, else `symptom`. `suspect` is a byte that the parser found to be zero
// where no sound header has a run of zeros.
Finding real_cause(const ByteSource& source, Finding symptom, std::optional<uint64_t> suspect = {});

// A text-mode transfer may leave the header intact, and then shows only in the file's length.
void blame_text_mode(const ByteSource& source, Findings& faults);

// Signs, in a file known to be damaged, that a program took it for text and changed its bytes.
std::optional<Finding> damage_as_text(const ByteSource& source);

}  // namespace plumb
