#pragma once

#include "formats/gguf_reader.h"

namespace plumb {

// GGUF stores no tensor's length: that follows from its type, and the offsets are the only check on
// it. This holds the two against each other, adds to the file's faults what is really wrong, and
// corrects the byte ranges as far as it can tell, so that one fault does not pass for many.
void examine_layout(GgufFile& file, const ByteSource& source);

}  // namespace plumb
