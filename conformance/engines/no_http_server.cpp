#include "conformance/engines/endpoint.h"
#include "platform/left_out.h"

namespace plumb {

Result<std::unique_ptr<Endpoint>> reach_server(const Setup& /*setup*/, const Served& /*served*/,
                                               const ServerStart& /*start*/) {
  return left_out(failure(Code::engine_unreachable,
                          "this build has no libcurl, and cannot talk to servers", {},
                          "build with -DPLUMB_NETWORK=ON, or use --engine command="));
}

}  // namespace plumb
