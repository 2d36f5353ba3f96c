#include "platform/child_process.h"

#include <algorithm>
#include <utility>

#include "platform/pause.h"
#include "platform/process.h"
#include "platform/spawn.h"

namespace plumb {
namespace {

class SpawnedChild final : public ChildProcess {
 public:
  explicit SpawnedChild(std::unique_ptr<Spawned> child) : child_(std::move(child)) {}

  Result<std::string> read_line(double seconds) override {
    constexpr size_t longest_line = 4096;
    const double deadline = monotonic_seconds() + seconds;
    std::string& output = unread_.output;
    while (output.find('\n') == std::string::npos) {
      TRY(check_interrupt());
      if (unread_.is_last)
        return child_failure("a process that we started has ended", "it closed its output");
      if (monotonic_seconds() >= deadline || output.size() >= longest_line)
        return child_failure("a process that we started does not answer", "timed out");
      collect(100);
    }
    std::string line = output.substr(0, output.find('\n'));
    output.erase(0, line.size() + 1);
    return line;
  }

  Result<ProcessEnd> finish(double seconds) override {
    const double deadline = monotonic_seconds() + seconds;
    ProcessEnd end{.problem = "timed out"};
    while (monotonic_seconds() < deadline) {
      TRY(check_interrupt());
      end.peak_memory_bytes = std::max(end.peak_memory_bytes, child_->peak_memory());
      const std::optional<std::string> problem = child_->ending();
      if (collect(problem ? 0 : 50)) continue;
      if (problem) {
        end.problem = *problem;
        break;
      }
      if (unread_.is_last) TRY(pause_for(0.005));
    }
    end.output = std::exchange(unread_.output, {});
    end.errors = std::exchange(unread_.errors, {});
    return end;
  }

 private:
  // Returns whether anything was read.
  bool collect(int milliseconds) {
    constexpr size_t kept_bytes = 4 << 20;
    const Spawned::Printed printed = child_->read(milliseconds);
    append_keeping_tail(unread_.output, printed.output, kept_bytes);
    append_keeping_tail(unread_.errors, printed.errors, kept_bytes);
    unread_.is_last = printed.is_last;
    return !printed.output.empty() || !printed.errors.empty();
  }

  std::unique_ptr<Spawned> child_;
  Spawned::Printed unread_;
};

}  // namespace

Result<std::unique_ptr<ChildProcess>> start_this_program(
    const std::vector<std::string>& arguments) {
  return std::make_unique<SpawnedChild>(TRY(Spawned::start(arguments, Spawned::Kind::own)));
}

Result<std::unique_ptr<ChildProcess>> start_program(const std::vector<std::string>& words) {
  return std::make_unique<SpawnedChild>(TRY(Spawned::start(words, Spawned::Kind::foreign)));
}

}  // namespace plumb
