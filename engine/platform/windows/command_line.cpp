#include "platform/command_line.h"

#include <memory>
#include <vector>

#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <shellapi.h>

namespace plumb {

// The arguments of main() are in the user's code page, which lacks most characters.
std::span<const char* const> utf8_arguments(int /*argc*/, char** /*argv*/) {
  static const std::vector<std::string> words = [] {
    int count = 0;
    const std::unique_ptr<wchar_t*[], decltype(&::LocalFree)> given(
        ::CommandLineToArgvW(::GetCommandLineW(), &count), ::LocalFree);
    if (given == nullptr) throw std::bad_alloc();
    std::vector<std::string> narrowed(count);
    std::transform(given.get(), given.get() + count, narrowed.begin(), win32::narrow);
    return narrowed;
  }();
  static std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace plumb
