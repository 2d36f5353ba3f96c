// From the words of a command line to its JSON document, while memory runs out.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/json_text.h"
#include "cli/entry.h"
#include "conformance/scenarios/faults/injection.h"
#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"

namespace plumb {
namespace {

class CommandLine : public testing::Test {
 protected:
  uint64_t allocations() const {
    start_injecting({.call = Call::allocate});
    const int status = run_command_line(words);
    const CallTrace trace = stop_injecting();
    EXPECT_EQ(status, 1) << trace.out;
    return trace.calls;
  }

  // In a process of its own, since the parser of the flags cannot always be unwound.
  std::string output_when_failing(uint64_t at, bool lasting) const {
    const std::string path = folder.path(fmt::format("{}-{}", at, lasting));
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(120);
      const int file = ::open(path.c_str(), O_WRONLY | O_CREAT, 0600);
      if (file < 0 || ::dup2(file, STDOUT_FILENO) < 0 || ::dup2(file, STDERR_FILENO) < 0)
        ::_exit(9);
      start_injecting(
          {.call = Call::allocate, .at = at, .lasting = lasting, .keeps_output = false});
      ::_exit(run_command_line(words));
    }
    int ending = 0;
    EXPECT_EQ(::waitpid(child, &ending, 0), child);
    EXPECT_EQ(ending, W_EXITCODE(1, 0));
    return file_bytes(path);
  }

  void expect_finding(uint64_t at, bool lasting) const {
    SCOPED_TRACE(fmt::format("allocation {}, lasting: {}", at, lasting));
    const std::string output = output_when_failing(at, lasting);
    SCOPED_TRACE(output);
    const Json document = must(parse_json(output, "the output"));
    EXPECT_EQ(document["ok"].boolean(), false);
    ASSERT_EQ(document["findings"].items().size(), 1U);
    EXPECT_EQ(document["findings"].items()[0]["code"].text(), "insufficient-memory");
  }

  ScratchFolder folder;
  const std::string absent = folder.path("absent.gguf");
  const std::vector<const char*> words = {"plumb", "run", absent.c_str(), "--prompt=ab", "--json"};
};

// Declaring the flags is thousands of like steps, so that part is sampled. The other tests fail
// every allocation of a command, and all after it.
TEST_F(CommandLine, RunningOutOfMemoryIsAFindingInJson) {
  allocations();  // Fills the caches of the first run.
  const uint64_t total = allocations();
  const uint64_t last_part = total - 200;
  const uint64_t stride = last_part / 20;
  fmt::print("{} allocations: in steps of {} up to {}, then all\n", total, stride, last_part);
  for (uint64_t at = 0; at < total && !HasFailure();
       at = at < last_part ? std::min(at + stride, last_part) : at + 1) {
    expect_finding(at, false);
    if (at <= last_part) expect_finding(at, true);
  }
}

}  // namespace
}  // namespace plumb
