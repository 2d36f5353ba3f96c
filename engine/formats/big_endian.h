#pragma once

#include "formats/stored_tensor.h"

namespace plumb {

// The big-endian file of `tensor`, in which that tensor's bytes read as little-endian. A type that
// we do not run is left as it is, since we do not know its fields.
SourcePtr as_little_endian(const StoredTensor& tensor);

}  // namespace plumb
