#include "platform/host.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <vector>

#include "platform/process.h"
#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <psapi.h>

namespace plumb {

std::string host_identity() { return host_name(); }

std::string host_name() {
  std::array<wchar_t, 256> name{};
  DWORD room = name.size();
  ::GetComputerNameExW(ComputerNameDnsHostname, name.data(), &room);
  return win32::narrow(name.data());
}

std::string affinity_list() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &present);
  std::vector<std::string> ranges;
  while (allowed != 0) {
    const int first = std::countr_zero(allowed);
    const int last = first + std::countr_one(allowed >> first) - 1;
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
    allowed &= ~DWORD_PTR{1} << last;
  }
  return fmt::format("{}", fmt::join(ranges, ","));
}

// This may block, but only workers and servers must not.
void log_if_possible(std::string_view line) {
  static_cast<void>(write_stream(Stream::error, std::string(line) + "\n"));
}

// Windows has no such limit on sockets.
uint64_t raise_descriptor_limit(uint64_t wanted) { return wanted; }

uint64_t resident_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof(counters));
  return counters.WorkingSetSize;
}

double seconds_without_a_core() { return 0; }

void release_freed_memory() { ::HeapCompact(::GetProcessHeap(), 0); }

// The peak stays that of the whole process, which is still an upper bound.
void restart_memory_count() { release_freed_memory(); }

}  // namespace plumb
