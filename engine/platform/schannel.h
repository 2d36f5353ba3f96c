#pragma once

#include <string>

namespace plumb {

// Windows only. Whether the system trusts the certificate of a TLS connection for `host`; `context`
// is its CtxtHandle. Windows' Schannel asks that by itself, but Wine's accepts any certificate.
bool system_trusts_peer(void* context, const std::string& host);

}  // namespace plumb
