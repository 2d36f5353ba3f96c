// What only clusters and other engines need, neither of which plumb.exe has.

#include "platform/cache_files.h"
#include "platform/child_process.h"
#include "platform/delay_line.h"
#include "platform/file_lock.h"
#include "platform/left_out.h"
#include "platform/resolve.h"
#include "platform/service.h"
#include "platform/temporary_folder.h"

namespace plumb {
namespace {

Finding windows_cannot(const std::string& action) {
  return left_out(failure(Code::unsupported_feature, "on Windows, plumb cannot " + action));
}

Finding starts_no_programs() { return windows_cannot("start other programs"); }

}  // namespace

Result<std::unique_ptr<ChildProcess>> start_this_program(
    const std::vector<std::string>& /*arguments*/) {
  return starts_no_programs();
}

Result<std::unique_ptr<ChildProcess>> start_program(const std::vector<std::string>& /*words*/) {
  return starts_no_programs();
}

Result<std::unique_ptr<Service>> start_service(const std::vector<std::string>& /*words*/,
                                               bool /*dialogue*/) {
  return starts_no_programs();
}

Result<uint16_t> free_loopback_port() { return windows_cannot("use the network"); }

Result<std::unique_ptr<DelayLine>> open_delay_line(uint16_t /*server_port*/,
                                                   DelayLine::ArrivalTime /*arrival_time*/) {
  return windows_cannot("use the network");
}

bool listens_on_loopback(uint16_t /*port*/) { return false; }

// The lack of a transport is reported before any name is looked up.
std::optional<std::string> resolve_host(const std::string& /*name*/, double /*seconds*/) {
  return std::nullopt;
}

Result<std::unique_ptr<FileLock>> try_lock_file(const std::string& /*path*/) {
  return windows_cannot("keep a worker's cache");
}

Status write_secret_file(const std::string& /*path*/, std::string_view /*bytes*/) {
  return windows_cannot("write a cluster key");
}

Status TemporaryFolder::link(const std::string& /*name*/, const std::string& /*target*/) const {
  return windows_cannot("make links");
}

}  // namespace plumb
