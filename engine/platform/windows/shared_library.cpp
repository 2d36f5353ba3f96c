#include "platform/shared_library.h"

#include "platform/windows/win32.h"

namespace plumb {

// Not from the current folder, which may be one that came with a model.
void* find_library_function(const char* library, const char* function) {
  const HMODULE module =
      ::LoadLibraryExW(win32::wide(library).c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  return module == nullptr ? nullptr : reinterpret_cast<void*>(::GetProcAddress(module, function));
}

}  // namespace plumb
