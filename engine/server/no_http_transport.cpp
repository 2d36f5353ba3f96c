#include "server/request_body.h"

namespace plumb::server {
namespace {

Finding no_server() {
  return failure(Code::unsupported_feature, "this build has no server", {},
                 "install Boost's headers and zlib, and build with -DPLUMB_SERVER=ON");
}

}  // namespace

Result<std::unique_ptr<HttpTransport>> HttpTransport::open(const Address& /*address*/,
                                                           size_t /*most_connections*/,
                                                           HttpHandler& /*handler*/) {
  return no_server();
}

Result<std::optional<std::string>> decompressed_body(std::string_view /*body*/,
                                                     std::string_view /*coding*/,
                                                     uint64_t /*most_bytes*/) {
  return no_server();
}

}  // namespace plumb::server
