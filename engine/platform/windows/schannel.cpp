#include "platform/schannel.h"

#include <memory>

#include "platform/windows/win32.h"

// After windows.h, which they need.
#define SECURITY_WIN32
#include <schannel.h>
#include <security.h>
#include <wincrypt.h>

namespace plumb {

bool system_trusts_peer(void* context, const std::string& host) {
  const CERT_CONTEXT* certificate = nullptr;
  if (::QueryContextAttributesW(static_cast<CtxtHandle*>(context), SECPKG_ATTR_REMOTE_CERT_CONTEXT,
                                &certificate) != SEC_E_OK)
    return false;
  const std::shared_ptr<const CERT_CONTEXT> held(certificate, ::CertFreeCertificateContext);
  CERT_CHAIN_PARA wanted{.cbSize = sizeof(wanted)};
  const CERT_CHAIN_CONTEXT* chain = nullptr;
  if (!::CertGetCertificateChain(nullptr, certificate, nullptr, certificate->hCertStore, &wanted, 0,
                                 nullptr, &chain))
    return false;
  const std::shared_ptr<const CERT_CHAIN_CONTEXT> built(chain, ::CertFreeCertificateChain);
  std::wstring name = win32::wide(host);
  SSL_EXTRA_CERT_CHAIN_POLICY_PARA server{{sizeof(server)}, AUTHTYPE_SERVER, 0, name.data()};
  CERT_CHAIN_POLICY_PARA policy{sizeof(policy), 0, &server};
  CERT_CHAIN_POLICY_STATUS verdict{sizeof(verdict)};
  return ::CertVerifyCertificateChainPolicy(CERT_CHAIN_POLICY_SSL, chain, &policy, &verdict) &&
         verdict.dwError == 0;
}

}  // namespace plumb
