#include "platform/cpu.h"

#include <array>
#include <thread>
#include <vector>

#include "base/strings.h"
#include "platform/topology.h"
#include "platform/windows/win32.h"

namespace plumb {

std::string cpu_name() {
  std::array<wchar_t, 256> name{};
  DWORD bytes = sizeof(name);
  const LSTATUS outcome =
      ::RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                     L"ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(), &bytes);
  return outcome == ERROR_SUCCESS ? std::string(trimmed(win32::narrow(name.data()))) : "unknown";
}

// These calls see the process's own processor group, of at most 64 threads.
size_t usable_cores(const std::string& /*root*/) {
  using Part = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
  DWORD bytes = 0;
  ::GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<Part> parts(bytes / sizeof(Part));
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  size_t cores = 0;
  if (::GetLogicalProcessorInformation(parts.data(), &bytes) &&
      ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &present)) {
    cores = std::ranges::count_if(parts, [&](const Part& part) {
      return part.Relationship == RelationProcessorCore && (part.ProcessorMask & allowed) != 0;
    });
  }
  return cores != 0 ? cores : std::max(std::thread::hardware_concurrency(), 1U);
}

// Windows places threads and memory by itself.
std::vector<CoreGroup> core_groups() { return {{usable_cores()}}; }
void bind_this_thread(std::span<const unsigned> /*cpus*/) {}
void prefer_numa_node(std::span<std::byte> /*pages*/, unsigned /*node*/) {}

}  // namespace plumb
