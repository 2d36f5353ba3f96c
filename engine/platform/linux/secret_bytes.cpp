#include "platform/secret_bytes.h"

#include <openssl/rand.h>

namespace plumb {

bool draw_secret_bytes(std::span<uint8_t> out) {
  return RAND_priv_bytes(out.data(), static_cast<int>(out.size())) == 1;
}

}  // namespace plumb
