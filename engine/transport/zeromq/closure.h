#pragma once

#include <optional>
#include <string>

#include "transport/address.h"
#include "transport/transport.h"
#include "transport/zeromq/zmtp.h"

// Why a connection has ended, in words for the user.
namespace plumb {

constexpr const char* connection_closed = "the connection was closed";

// Of a connection to `worker` that has ended, or broken the protocol.
Closure explain_closure(ZmtpSession::Stage stage, ZmtpSession::Fault fault,
                        const std::optional<CurveKeyPair>& key, const Address& worker);

Closure explain_refusal(const std::optional<CurveKeyPair>& key, const Address& worker);

// Of an attempt to connect that was neither accepted nor refused.
Closure explain_dropped_port(const Address& worker);

}  // namespace plumb
