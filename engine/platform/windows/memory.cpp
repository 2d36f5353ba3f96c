#include "platform/memory.h"

#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <psapi.h>

namespace plumb {

// Large pages need a privilege that ordinary users lack.
void Pages::map(size_t bytes, Use /*use*/) {
  data_ = static_cast<std::byte*>(
      ::VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
  if (data_ != nullptr) size_ = bytes;
}

Pages::~Pages() {
  if (data_ != nullptr) ::VirtualFree(data_, 0, MEM_RELEASE);
}

std::optional<uint64_t> available_memory(const std::string& /*root*/) {
  MEMORYSTATUSEX memory{.dwLength = sizeof(MEMORYSTATUSEX)};
  if (!::GlobalMemoryStatusEx(&memory)) return std::nullopt;
  // Windows promises no more than it can back, which is what "page file" counts.
  return std::min({memory.ullAvailPhys, memory.ullAvailPageFile, memory.ullAvailVirtual});
}

uint64_t peak_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof(counters));
  return counters.PeakWorkingSetSize;
}

}  // namespace plumb
