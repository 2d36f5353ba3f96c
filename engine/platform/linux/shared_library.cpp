#include "platform/shared_library.h"

#include <dlfcn.h>

namespace plumb {

void* find_library_function(const char* library, const char* function) {
  void* handle = ::dlopen(library, RTLD_NOW | RTLD_LOCAL);
  return handle == nullptr ? nullptr : ::dlsym(handle, function);
}

}  // namespace plumb
