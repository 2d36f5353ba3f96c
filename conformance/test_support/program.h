#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"

// Runs the built `plumb` as a user would. Whatever goes wrong with that throws, and ends the test.
namespace plumb {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);
Words words(std::string_view line);  // Split at spaces.

struct Launch {
  enum class Output : uint8_t { captured, closed_pipe, full_device };

  Words launcher;  // A command that starts the program, such as mpirun, by its full path.
  bool own_process_group = false;  // As a shell gives to each job.
  std::string folder = ".";
  std::map<std::string, std::optional<std::string>> variables;  // Over ours; nullopt unsets.
  std::string input;                                            // No more than a pipe holds.
  Output output = Output::captured;
  std::optional<uint64_t> file_size_limit;
  std::optional<uint64_t> address_space_limit;
  double deadline_seconds = 300;
};

struct Ending {
  int status = -1;  // -1 after a signal.
  int signal = 0;
  std::string out;
  std::string err;

  // All of `out`, which must be one document with the fields that every command gives.
  Json json() const;
  // The document of a command that must have succeeded.
  Json success() const;
  // The first finding of a command that must have failed with `code` and `expected_status`.
  Json failure(std::string_view code, int expected_status = 1) const;
};

class Program {
 public:
  Program(const Words& arguments, const Launch& launch);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  // Returns once `ready` holds for what the program has written so far.
  void wait_until(const std::function<bool(const Ending&)>& ready);
  void send(int signal) const;
  void send_to_group(int signal) const;  // As a terminal does.
  std::vector<pid_t> children() const;
  Ending finish();

 private:
  bool collect();  // False once both streams have ended.

  pid_t pid_ = -1;
  int streams_[2] = {-1, -1};
  double deadline_;
  Ending ending_;
};

// A test with a working folder and a home of its own, and none of the user's hub settings.
class ProgramTest : public ::testing::Test {
 protected:
  ProgramTest();

  Ending plumb(const Words& arguments) const { return Program(arguments, launch).finish(); }
  Ending plumb(const char* line) const { return plumb(words(line)); }
  Ending plumb_json(const Words& arguments) const { return plumb(arguments + Words{"--json"}); }
  Ending plumb_json(const char* line) const { return plumb_json(words(line)); }

  // Writes tiny.gguf: 1024 tokens, of which the first 256 are the bytes, and a context of 2048.
  void make_tiny_model() const;
  void copy_fixture(const std::string& model, const std::string& name) const;
  Words files() const;  // Of the working folder, hidden ones too.

  ScratchFolder folder;
  ScratchFolder home;
  Launch launch;
};

std::optional<std::string> find_in_path(const std::string& program);
bool is_running(pid_t process);  // A zombie is not.
void await_end(pid_t process);

std::string text_of(const Json& value);  // A string as it is, anything else as JSON.
bool contains(std::string_view text, std::string_view part);
std::map<std::string, std::string> verdicts_by_name(const Json& conform_document);

}  // namespace plumb
