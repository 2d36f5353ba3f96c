#pragma once

#include <span>

#include "server/http.h"

namespace plumb::server {

// Parses comma-separated keys. `origin` is the flag or variable that gave them. An empty key is
// refused: it usually comes from an unset shell variable, and must not leave the server open.
Result<std::vector<std::string>> parse_api_keys(std::string_view list, std::string_view origin);

// Returns the client's identity, made of its address and key. Fails if the client is not
// authorized.
Result<std::string> identify_client(const HttpRequest& request, std::span<const std::string> keys);

}  // namespace plumb::server
