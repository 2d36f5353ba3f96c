#pragma once

#include "formats/gguf_reader.h"

namespace plumb {

// GGUF stores no tensor's length: that follows from its type, and the offsets are the only check on
// it. This compares the two, adds the root cause of any mismatch to the file's faults, and corrects
// the byte ranges where it can, so that one fault is not reported as many.
void examine_layout(GgufFile& file, const ByteSource& source);

}  // namespace plumb
