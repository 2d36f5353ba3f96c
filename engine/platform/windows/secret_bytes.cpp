#include "platform/secret_bytes.h"

#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <bcrypt.h>

namespace plumb {

bool draw_secret_bytes(std::span<uint8_t> out) {
  return ::BCryptGenRandom(nullptr, out.data(), static_cast<ULONG>(out.size()),
                           BCRYPT_USE_SYSTEM_PREFERRED_RNG) == 0;
}

}  // namespace plumb
