#pragma once

#include <exception>
#include <new>

#include "base/result.h"

namespace plumb {

// Our own code returns findings; only the standard library throws.
template <class Work>
Status outcome_of(const Work& work) try {
  return work();
} catch (const std::bad_alloc&) {
  return failure(Code::insufficient_memory, "the system ran out of memory");
} catch (const std::exception& error) {
  return failure(Code::internal_error, error.what());
}

}  // namespace plumb
