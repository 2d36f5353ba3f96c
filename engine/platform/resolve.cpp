#include "platform/resolve.h"

#include <future>
#include <memory>
#include <thread>

#include "platform/process.h"
#include "platform/system_socket.h"

namespace plumb {
namespace {

std::optional<std::string> look_up_host(const std::string& name, int flags) {
  const addrinfo wanted{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (::getaddrinfo(name.c_str(), nullptr, &wanted, &first) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;
  char text[NI_MAXHOST] = {};
  const int error = ::getnameinfo(chosen->ai_addr, static_cast<socklen_t>(chosen->ai_addrlen), text,
                                  sizeof(text), nullptr, 0, NI_NUMERICHOST);
  return error == 0 ? std::optional<std::string>(text) : std::nullopt;
}

}  // namespace

// The resolver takes no deadline, so a thread that is late is left behind.
std::optional<std::string> resolve_host(const std::string& name, double seconds) {
  start_sockets();
  if (auto numeric = look_up_host(name, AI_NUMERICHOST)) return numeric;
  std::packaged_task<std::optional<std::string>()> task([name] { return look_up_host(name, 0); });
  auto answer = task.get_future();
  std::thread(std::move(task)).detach();
  const double deadline = monotonic_seconds() + seconds;
  while (monotonic_seconds() < deadline && check_interrupt().ok()) {
    if (answer.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready)
      return answer.get();
  }
  return std::nullopt;
}

}  // namespace plumb
