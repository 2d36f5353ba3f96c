#include "platform/cpu.h"

#include <array>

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

size_t usable_cores(const std::string& /*root*/) { return cores_in(core_groups()); }

}  // namespace plumb
