#include "conformance/scenarios/faults/sweep.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/json_text.h"
#include "conformance/test_support/expect.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

#ifdef PLUMB_SANITIZED
constexpr uint64_t allocation_stride = 13;
#else
constexpr uint64_t allocation_stride = 1;
#endif

constexpr unsigned deadline_seconds = 120;  // A job that hangs is ended by SIGALRM.

std::string name_of(const Fault& fault) {
  constexpr const char* calls[] = {"open",  "read",     "write", "sync",        "rename",
                                   "close", "allocate", "map",   "start_thread"};
  constexpr const char* harms[] = {"error", "interruption", "short count", "cut file"};
  return fmt::format("{} {} {} {}", harms[static_cast<size_t>(fault.harm)],
                     fault.lasting ? "from" : "at", calls[static_cast<size_t>(fault.call)],
                     fault.at);
}

// Empty if the job has to get over the fault.
std::set<std::string> codes_for(const Fault& fault) {
  if (fault.harm == Harm::cut_file) return {"truncated-file"};
  if (fault.harm != Harm::error) return {};
  switch (fault.call) {
    case Call::open: return {"read-failed", "write-failed"};
    case Call::read: return {"read-failed"};
    case Call::write: return {"disk-full"};
    case Call::sync:
    case Call::rename: return {"write-failed"};
    case Call::close: return {};  // What was written has been synced by then.
    default: return {"insufficient-memory"};
  }
}

bool is_resumable(const std::string& path) {
  return path.ends_with(".incomplete") || path.ends_with(".incomplete.json");
}

std::vector<std::string> differences(const FolderState& a, const FolderState& b) {
  std::vector<std::string> paths;
  for (const auto& [path, entry] : a) {
    if (!b.contains(path) || b.at(path) != entry) paths.push_back(path);
  }
  for (const auto& [path, entry] : b) {
    if (!a.contains(path)) paths.push_back(path);
  }
  return paths;
}

// A run reports how long it took, which is never the same twice.
std::string without_times(const std::string& out) {
  const Result<Json> document = parse_json(out, "standard output");
  if (!document.ok()) return out;
  Json::Object fields = document->members();
  std::erase_if(fields, [](const auto& field) {
    return (field.first == "tokens" && field.second.is_array()) ||
           field.first.ends_with("_tokens_per_s");
  });
  return to_json_text(fields);
}

void expect_same_files(const FolderState& got, const FolderState& wanted) {
  EXPECT_EQ(differences(got, wanted), std::vector<std::string>());
}

}  // namespace

int run_with_json(const Invocation& invocation) {
  Console console;
  console.use_json(true);
  return run_invocation(invocation, console);
}

Job command(const std::vector<std::string>& arguments) {
  std::vector<const char*> words(arguments.size() + 1, "plumb");
  std::ranges::transform(arguments, words.begin() + 1, &std::string::c_str);
  Console unused;
  return [invocation = must(parse_arguments(words, unused))] { return run_with_json(invocation); };
}

Sweep::Sweep(std::string folder, Job job, SweepRules rules)
    : folder_(std::move(folder)),
      job_(std::move(job)),
      rules_(rules),
      before_(state_of(folder_)),
      undisturbed_(run({})) {
  EXPECT_EQ(undisturbed_.status, rules_.status) << undisturbed_.trace.out;
  restore(undisturbed_.files, before_);
}

void Sweep::fail_input_and_output() {
  for (const Call call : {Call::read, Call::write}) {
    for (const Harm harm : {Harm::error, Harm::interruption, Harm::short_count}) fail(call, harm);
  }
  fail(Call::open);
  fail(Call::close);
  if (undisturbed_.files == before_) return;
  fail(Call::sync);
  fail(Call::rename);
}

void Sweep::fail_allocations() { fail(Call::allocate); }

void Sweep::fail(Call call, Harm harm) {
  for (const bool lasting : {false, true}) {
    const Fault fault{.call = call, .harm = harm, .lasting = lasting};
    EXPECT_NE(at_every_call(fault), 0U) << "no call was there to fail: " << name_of(fault);
  }
}

void Sweep::shrink(const std::string& path) {
  const uint64_t size = before_.at(path).content.size();
  const uint64_t findings_before = findings_;
  for (const Call call : {Call::read, Call::write}) {
    for (const uint64_t left : {uint64_t{16}, size / 2, size - 1}) {
      at_every_call({.call = call, .harm = Harm::cut_file, .cut_path = path, .cut_size = left});
    }
  }
  EXPECT_GT(findings_, findings_before);
}

Sweep::Run Sweep::run(Fault fault) const {
  fault.other_threads = !rules_.downloads;
  ::alarm(deadline_seconds);
  start_injecting(fault);
  const int status = job_();
  CallTrace trace = stop_injecting();
  ::alarm(0);
  return {status, std::move(trace), state_of(folder_)};
}

// Returns the number of runs that met the fault. Stops at the first that goes wrong.
uint64_t Sweep::at_every_call(Fault fault) {
  const uint64_t stride = fault.call == Call::allocate ? allocation_stride : 1;
  uint64_t runs = 0;
  for (fault.at = 0; !testing::Test::HasFailure(); fault.at += stride, ++runs) {
    SCOPED_TRACE(name_of(fault));
    Run got = run(fault);
    const bool met = got.trace.struck;
    judge(fault, std::move(got));
    if (!met) break;
  }
  fmt::print("{} runs, in steps of {}, before {}\n", runs, stride, name_of(fault));
  return testing::Test::HasFailure() ? UINT64_MAX : runs;
}

void Sweep::judge(const Fault& fault, Run got) {
  EXPECT_EQ(got.trace.open_files, 0);
  if (fault.harm == Harm::cut_file && got.trace.struck) {  // The cut is the test's own doing.
    got.files[fault.cut_path] = before_.at(fault.cut_path);
    must(write_file(fault.cut_path, before_.at(fault.cut_path).content));
  }
  if (got.status == undisturbed_.status &&
      without_times(got.trace.out) == without_times(undisturbed_.trace.out)) {
    expect_same_files(got.files, undisturbed_.files);
    restore(got.files, before_);
    return;
  }
  ++findings_;
  judge_finding(fault, got);
  judge_files(fault, got);
  // Many faults in a row leave the same files, and one retry speaks for them all.
  if (got.files != last_retried_) got.files = retry_from(got.files);
  restore(got.files, before_);
}

void Sweep::judge_finding(const Fault& fault, const Run& got) const {
  SCOPED_TRACE(got.trace.out + got.trace.err);
  EXPECT_TRUE(got.trace.struck);
  ASSERT_EQ(got.status, 1);
  const std::set<std::string> codes = codes_for(fault);
  if (got.trace.struck_output) {
    EXPECT_TRUE(codes.contains("disk-full"));
    EXPECT_NE(got.trace.err.find("error[disk-full]"), std::string::npos);
    return;
  }
  const Json document = must(parse_json(got.trace.out, "standard output"));
  EXPECT_EQ(document["schema"].count(), 1U);
  EXPECT_EQ(document["ok"].boolean(), false);
  const auto names_cause = [&](const Json& finding) {
    const std::string code(finding["code"].text().value_or(""));
    const bool has_subject = code == "insufficient-memory" || finding["evidence"]["file"].text();
    return codes.contains(code) && has_subject && finding["severity"].text() == "error";
  };
  // Whatever else is said must be as true without the fault.
  const auto is_invented = [&](const Json& finding) {
    return !names_cause(finding) &&
           undisturbed_.trace.out.find(to_json_text(finding)) == std::string::npos;
  };
  EXPECT_TRUE(std::ranges::any_of(document["findings"].items(), names_cause));
  EXPECT_TRUE(std::ranges::none_of(document["findings"].items(), is_invented));
}

void Sweep::judge_files(const Fault& fault, const Run& got) const {
  if (rules_.downloads) {
    judge_download(fault, got.files);
    return;
  }
  // The work may be done, and only the report of it have failed.
  const bool may_be_done = fault.call == Call::allocate || got.trace.struck_output;
  if (may_be_done && got.files == undisturbed_.files) return;
  // Two files cannot be renamed at once. If one cannot be put back either, the finding says so.
  FolderState wanted = before_;
  if (fault.call == Call::rename && fault.lasting) {
    const Json document = must(parse_json(got.trace.out, "standard output"));
    if (const auto path = document["findings"].items().at(0)["evidence"]["replaced_file"].text()) {
      wanted[std::string(*path)] = undisturbed_.files.at(std::string(*path));
    }
  }
  expect_same_files(got.files, wanted);
}

// Each file is as it was, or as it will be, or a download that can be resumed.
void Sweep::judge_download(const Fault& fault, const FolderState& files) const {
  const FolderState& after = undisturbed_.files;
  for (const std::string& path : differences(files, before_)) {
    const bool is_final = files.contains(path)
                              ? after.contains(path) && after.at(path) == files.at(path)
                              : !after.contains(path);
    // A URL's file and its record take two renames. Without a record, the file is fetched again.
    const bool is_between_renames = fault.call == Call::rename && !files.contains(path) &&
                                    path.find("/.state/") != std::string::npos;
    EXPECT_TRUE(is_final || is_resumable(path) || is_between_renames) << path;
  }
}

// Returns what the folder then holds.
FolderState Sweep::retry_from(const FolderState& files) {
  last_retried_ = files;
  Run again = run({});
  EXPECT_EQ(again.status, undisturbed_.status) << again.trace.out;
  EXPECT_EQ(without_times(again.trace.out), without_times(undisturbed_.trace.out));
  expect_same_files(again.files, undisturbed_.files);
  return std::move(again.files);
}

}  // namespace plumb
