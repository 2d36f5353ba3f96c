// The other side of children_test.cpp. Its first argument says what it does.
#include <cstdlib>

#include "platform/command_line.h"
#include "platform/file_lock.h"
#include "platform/pause.h"
#include "platform/process.h"
#include "platform/standard_input.h"

int main(int count, char** given) {
  using namespace plumb;
  const auto arguments = utf8_arguments(count, given);
  const std::vector<std::string> words(arguments.begin(), arguments.end());
  const std::string& job = words.at(1);
  const auto print = [](const std::string& text) { return write_stream(Stream::out, text).ok(); };
  if (job == "echo") {
    for (size_t i = 2; i < words.size(); ++i) print("[" + words[i] + "]");
  } else if (job == "variables") {
    for (size_t i = 2; i < words.size(); ++i)
      print(environment_variable(words[i].c_str()).value_or("unset") + " ");
  } else if (job == "copy") {
    for (std::string text; read_arrived_input(text).take(); text.clear()) print(text);
  } else if (job == "fail") {
    return write_stream(Stream::error, "it went wrong").ok() ? 7 : 0;
  } else if (job == "crash") {
    void (*volatile nowhere)() = nullptr;
    nowhere();  // NOLINT(clang-analyzer-core.CallAndMessage)
  } else if (job == "lock") {
    const auto lock = try_lock_file(words.at(2));
    print("{}\n");
    return pause_for(60).ok() ? 0 : 1;
  } else if (job == "parent") {
    // As a script would: plumb's own children are looked after by more than their group or job.
    return std::system((words.at(0) + " lock " + words.at(2)).c_str());  // NOLINT(cert-env33-c)
  }
}
