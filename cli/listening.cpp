#include "cli/listening.h"

#include <fmt/core.h>

#include "base/strings.h"

namespace plumb {

Result<Address> listening_address(const Options& options, std::string_view host, uint16_t port) {
  Address address{options.host.value_or(std::string(host)),
                  static_cast<uint16_t>(options.port.value_or(port))};
  if (address.host.starts_with('[') && address.host.ends_with(']')) {
    address.host = address.host.substr(1, address.host.size() - 2);
  }
  if (is_host_name(address.host)) return address;
  return failure(Code::bad_usage, "--host takes an address of this machine, such as 0.0.0.0",
                 {{"found", shortened(address.host, 80)}});
}

Status say_listening(const std::string& where, Console& console) {
  console.set("address", where);
  const std::string line = fmt::format("{}{}\n", listening_words, where);
  if (console.is_json()) console.log(line);
  return console.print(line);
}

}  // namespace plumb
