#include "conformance/test_support/raised.h"

#include <mutex>
#include <utility>

namespace plumb {
namespace {

std::mutex raised_mutex;
std::set<std::string> raised_codes;

void record_between(std::string_view output, std::string_view before, std::string_view after) {
  for (size_t at = 0; (at = output.find(before, at)) != output.npos;) {
    at += before.size();
    const size_t end = output.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at);
    if (end != output.npos && output.substr(end).starts_with(after)) {
      record_raised(std::string(output.substr(at, end - at)));
    }
  }
}

}  // namespace

void record_raised(std::string code) {
  const std::lock_guard lock(raised_mutex);
  raised_codes.insert(std::move(code));
}

void record_raised_in(std::string_view output) {
  record_between(output, R"({"code":")", R"(","severity":)");
  for (const char* severity : {"error[", "warning[", "note["}) {
    record_between(output, severity, "]: ");
  }
}

std::set<std::string> take_raised_codes() {
  const std::lock_guard lock(raised_mutex);
  return std::exchange(raised_codes, {});
}

}  // namespace plumb
