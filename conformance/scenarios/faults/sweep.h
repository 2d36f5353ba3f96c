#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/entry.h"
#include "conformance/scenarios/faults/folder_state.h"
#include "conformance/scenarios/faults/injection.h"

namespace plumb {

// Runs a command and returns its exit status, as main() does.
using Job = std::function<int()>;

int run_with_json(const Invocation& invocation);

// plumb with these arguments and --json. They are parsed once, outside the sweep.
Job command(const std::vector<std::string>& arguments);

struct SweepRules {
  int status = 0;          // Of the job when nothing fails.
  bool downloads = false;  // It talks to a mock server, and keeps what it got before it failed.
};

// Runs a job once for every call that can be made to fail. Each time it must end just as it does
// undisturbed, or in a finding that names the cause; must leave the files in `folder` whole, and no
// others; and must succeed when run again.
class Sweep {
 public:
  Sweep(std::string folder, Job job, SweepRules rules = {});

  // Each of these fails only the Nth call, and then all from the Nth on.
  void fail_input_and_output();
  void fail_allocations();
  void fail(Call call, Harm harm = Harm::error);

  // Cuts the file to several lengths, at every read and every write.
  void shrink(const std::string& path);

 private:
  struct Run {
    int status = 0;
    CallTrace trace;
    FolderState files;
  };

  Run run(Fault fault) const;
  uint64_t at_every_call(Fault fault);
  void judge(const Fault& fault, Run got);
  void judge_finding(const Fault& fault, const Run& got) const;
  void judge_files(const Fault& fault, const Run& got) const;
  void judge_download(const Fault& fault, const FolderState& files) const;
  FolderState retry_from(const FolderState& files);

  std::string folder_;
  Job job_;
  SweepRules rules_;
  FolderState before_;
  Run undisturbed_;
  std::optional<FolderState> last_retried_;
  uint64_t findings_ = 0;  // Runs that ended in one.
};

}  // namespace plumb
