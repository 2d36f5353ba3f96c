#pragma once

#include <span>

#include "server/http.h"

namespace plumb::server {

// Keys apart by commas. `origin` is the flag or variable that gave them. An empty key is refused:
// it usually comes from an unset shell variable, and must not leave the server open.
Result<std::vector<std::string>> parse_api_keys(std::string_view list, std::string_view origin);

// Who sent the request: the same text for the same key and address. Fails if it may not be served.
Result<std::string> identify_client(const HttpRequest& request, std::span<const std::string> keys);

}  // namespace plumb::server
