#include "platform/left_out.h"
#include "server/http_front.h"

namespace plumb::server {

Result<std::unique_ptr<HttpFront>> HttpFront::open(FrontSettings /*settings*/,
                                                   const Offer& /*offer*/,
                                                   Scheduler& /*scheduler*/) {
  return left_out(failure(Code::unsupported_feature, "this build has no server", {},
                          "install cpp-httplib, and build with -DPLUMB_SERVER=ON"));
}

}  // namespace plumb::server
