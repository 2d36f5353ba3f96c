#include "conformance/test_support/program.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <sstream>
#include <utility>

#include "base/json_text.h"
#include "base/strings.h"
#include "platform/file.h"
#include "platform/process.h"

namespace plumb {
namespace {

void require(bool condition, const std::string& problem, const Ending& ending = {}) {
  if (condition) return;
  throw std::runtime_error(problem + "\nstatus " + std::to_string(ending.status) + ", signal " +
                           std::to_string(ending.signal) + "\nstdout: " +
                           ending.out.substr(0, 4000) + "\nstderr: " + ending.err.substr(0, 4000));
}

std::array<int, 2> open_pipe() {
  std::array<int, 2> ends{};
  require(::pipe2(ends.data(), O_CLOEXEC) == 0, "cannot make a pipe");
  return ends;
}

Words environment_for(const Launch& launch) {
  Words entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!launch.variables.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : launch.variables) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> null_terminated(Words& strings) {
  std::vector<char*> pointers;
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

struct ProcessState {
  char letter = 'X';  // Dead.
  pid_t parent = 0;
};

ProcessState state_of(const std::string& process) {
  std::string line;
  std::getline(std::ifstream("/proc/" + process + "/stat"), line);
  ProcessState state;
  std::istringstream(line.substr(line.rfind(')') + 1)) >> state.letter >> state.parent;
  return state;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words words(std::string_view line) {
  Words split;
  while (!line.empty()) {
    split.emplace_back(line.substr(0, line.find(' ')));
    line.remove_prefix(std::min(line.size(), split.back().size() + 1));
  }
  return split;
}

Json Ending::json() const {
  Result<Json> document = parse_json(out, "standard output");
  require(document.ok(), "standard output is not one JSON document", *this);
  const Json& fields = *document;
  require(fields["schema"].count() == 1U && fields["ok"].boolean() && fields["findings"].is_array(),
          "the document lacks schema, ok or findings", *this);
  for (const Json& finding : fields["findings"].items()) {
    for (const char* field : {"code", "severity", "message", "fix"}) {
      require(!finding[field].text().value_or("").empty(), "a finding lacks a field", *this);
    }
    require(finding["evidence"].is_object(), "a finding lacks evidence", *this);
  }
  return document.take();
}

Json Ending::success() const {
  Json document = json();
  require(status == 0 && document["ok"].boolean() == true, "expected success", *this);
  return document;
}

Json Ending::failure(std::string_view code, int expected_status) const {
  const Json document = json();
  const Json::Array& findings = document["findings"].items();
  require(status == expected_status && document["ok"].boolean() == false && !findings.empty() &&
              findings[0]["code"].text() == code && findings[0]["severity"].text() == "error",
          "expected " + std::string(code) + " and status " + std::to_string(expected_status),
          *this);
  return findings[0];
}

Program::Program(const Words& arguments, const Launch& launch)
    : deadline_(monotonic_seconds() + launch.deadline_seconds) {
  // Only system calls are safe after the fork, since the test may have threads.
  Words command = launch.launcher + Words{PLUMB_PROGRAM} + arguments;
  Words environment = environment_for(launch);
  const std::vector<char*> argv = null_terminated(command);
  const std::vector<char*> envp = null_terminated(environment);

  const auto in = open_pipe();
  auto out = open_pipe();
  const auto err = open_pipe();
  require(::write(in[1], launch.input.data(), launch.input.size()) == std::ssize(launch.input),
          "cannot write the input");
  ::close(in[1]);
  if (launch.output != Launch::Output::captured) ::close(std::exchange(out[0], -1));
  if (launch.output == Launch::Output::full_device) {
    ::close(std::exchange(out[1], ::open("/dev/full", O_WRONLY | O_CLOEXEC)));
  }

  pid_ = ::fork();
  if (pid_ == 0) {
    const rlimit limit{launch.file_size_limit.value_or(0), launch.file_size_limit.value_or(0)};
    const rlimit space{launch.address_space_limit.value_or(0),
                       launch.address_space_limit.value_or(0)};
    const bool ready = ::dup2(in[0], 0) == 0 && ::dup2(out[1], 1) == 1 && ::dup2(err[1], 2) == 2 &&
                       ::chdir(launch.folder.c_str()) == 0 &&
                       (!launch.own_process_group || ::setpgid(0, 0) == 0) &&
                       (!launch.file_size_limit || ::setrlimit(RLIMIT_FSIZE, &limit) == 0) &&
                       (!launch.address_space_limit || ::setrlimit(RLIMIT_AS, &space) == 0);
    ::signal(SIGHUP, SIG_DFL);  // The tests may run under nohup.
    if (ready) ::execve(argv[0], argv.data(), envp.data());
    ::_exit(127);
  }
  for (const int end : {in[0], out[1], err[1]}) ::close(end);
  streams_[0] = out[0];
  streams_[1] = err[0];
  require(pid_ > 0, "cannot start a process");
}

Program::~Program() {
  record_raised_in(ending_.out);
  record_raised_in(ending_.err);
  if (pid_ > 0) {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }
  for (const int stream : streams_) {
    if (stream >= 0) ::close(stream);
  }
}

bool Program::collect() {
  require(monotonic_seconds() < deadline_, "the program ran past its deadline", ending_);
  pollfd waits[] = {{streams_[0], POLLIN, 0}, {streams_[1], POLLIN, 0}};
  ::poll(waits, 2, 10);
  for (const int i : {0, 1}) {
    if (waits[i].revents == 0) continue;
    char chunk[1 << 14];
    const ssize_t got = ::read(streams_[i], chunk, sizeof(chunk));
    if (got > 0) (i == 0 ? ending_.out : ending_.err).append(chunk, got);
    if (got == 0) ::close(std::exchange(streams_[i], -1));
  }
  return streams_[0] >= 0 || streams_[1] >= 0;
}

void Program::wait_until(const std::function<bool(const Ending&)>& ready) {
  while (!ready(ending_)) require(collect(), "the program ended too early", ending_);
}

void Program::send(int signal) const {
  require(pid_ > 0 && ::kill(pid_, signal) == 0, "cannot send the signal");
}

void Program::send_to_group(int signal) const {
  require(pid_ > 0 && ::kill(-pid_, signal) == 0, "cannot send the signal");
}

std::vector<pid_t> Program::children() const {
  std::vector<pid_t> found;
  for (const std::string& name : list_directory("/proc")) {
    if (parse_count(name) && state_of(name).parent == pid_) found.push_back(std::stoi(name));
  }
  std::ranges::sort(found);
  return found;
}

Ending Program::finish() {
  int status = 0;
  while (collect() || ::waitpid(pid_, &status, WNOHANG) != pid_) {
  }
  pid_ = -1;
  if (WIFEXITED(status)) ending_.status = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) ending_.signal = WTERMSIG(status);
  return ending_;
}

ProgramTest::ProgramTest() {
  launch.folder = folder.path();
  launch.variables = {{"HOME", home.path()}, {"no_proxy", "*"}, {"XDG_CACHE_HOME", std::nullopt}};
  for (const std::string& entry : environment_for({})) {
    if (entry.starts_with("HF_") || entry.starts_with("HUGGING")) {
      launch.variables[entry.substr(0, entry.find('='))] = std::nullopt;
    }
  }
}

void ProgramTest::make_tiny_model() const {
  plumb_json("synth --shape tiny --type q4_0 --seed 1 --out tiny.gguf").success();
}

void ProgramTest::copy_fixture(const std::string& model, const std::string& name) const {
  // By content, since a read-only checkout would hand down its permissions.
  if (!is_directory(model)) {
    folder.write(name, file_bytes(model));
    return;
  }
  for (const std::string& file : list_directory(model)) {
    folder.write(join_path(name, file), file_bytes(join_path(model, file)));
  }
}

Words ProgramTest::files() const { return list_directory(folder.path()); }

std::optional<std::string> find_in_path(const std::string& program) {
  std::istringstream folders(environment_variable("PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string path = join_path(folder, program);
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

bool is_running(pid_t process) {
  const char letter = state_of(std::to_string(process)).letter;
  return letter != 'X' && letter != 'Z';
}

void await_end(pid_t process) {
  const double deadline = monotonic_seconds() + 60;
  while (is_running(process)) {
    require(monotonic_seconds() < deadline, "a process does not end");
    ::poll(nullptr, 0, 5);
  }
}

std::string text_of(const Json& value) {
  return value.text() ? std::string(*value.text()) : to_json_text(value);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::map<std::string, std::string> verdicts_by_name(const Json& conform_document) {
  std::map<std::string, std::string> verdicts;
  for (const Json& each : conform_document["cases"].items()) {
    verdicts[text_of(each["name"])] = text_of(each["verdict"]);
  }
  return verdicts;
}

}  // namespace plumb
