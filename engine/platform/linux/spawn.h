#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/linux/descriptor.h"

namespace plumb {

// A child and our ends of its streams. It is killed with this object, or with the starting thread.
class Spawned {
 public:
  enum class Kind : uint8_t {
    own,          // It shares our input and standard error.
    foreign,      // It leads a process group, and has no input and none of our API keys.
    interactive,  // The same, with an input.
  };

  static Result<std::unique_ptr<Spawned>> start(const std::string& program,
                                                const std::vector<std::string>& words, Kind kind);
  Spawned(Descriptor its_input, Descriptor its_output, Descriptor its_errors);
  ~Spawned();

  // Such as "signal 11 (Segmentation fault)"; empty for success, and nothing while it runs.
  std::optional<std::string> ending() const;
  void send(int signal) const;

  Descriptor input;
  Descriptor output;
  Descriptor errors;
  pid_t pid = -1;

 private:
  bool has_group_ = false;
};

Finding child_failure(std::string message, std::string reason);

}  // namespace plumb
