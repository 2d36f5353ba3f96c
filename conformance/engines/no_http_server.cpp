#include "conformance/engines/endpoint.h"

namespace plumb {

Result<std::unique_ptr<Endpoint>> reach_server(const Setup& /*setup*/, const Served& /*served*/,
                                               const ServerStart& /*start*/) {
  return failure(Code::engine_unreachable, "this build has no libcurl, and cannot talk to servers",
                 {}, "build with -DPLUMB_NETWORK=ON, or use --engine command=");
}

}  // namespace plumb
