#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// What ChildProcess and Service need of each system. For use inside platform/ only.
namespace plumb {

// A child and our ends of its streams. It is killed with this object, and with this process.
class Spawned {
 public:
  enum class Kind : uint8_t {
    own,          // This program, for which the words are arguments. It shares our standard error.
    foreign,      // It has no input and none of our API keys, and its own children end with it.
    interactive,  // The same, with an input.
  };

  struct Printed {
    std::string output;
    std::string errors;
    bool is_last = false;  // Both streams have ended.
  };

  static Result<std::unique_ptr<Spawned>> start(const std::vector<std::string>& words, Kind kind);
  virtual ~Spawned() = default;

  // Such as "signal 11 (Segmentation fault)"; empty for success, and nothing while it runs.
  virtual std::optional<std::string> ending() const = 0;
  virtual bool ask_to_end() const = 0;  // False if there is no way to.
  virtual uint64_t peak_memory() const = 0;

  // One thread may read while another writes. Both wait at most `milliseconds`.
  virtual Printed read(int milliseconds) = 0;
  // How many bytes it has taken; nothing once it has closed its input.
  virtual std::optional<size_t> write(std::string_view bytes, int milliseconds) = 0;
};

inline Finding child_failure(std::string message, std::string reason) {
  return failure(Code::worker_unreachable, std::move(message), {{"reason", std::move(reason)}},
                 "use fewer --nodes, or raise the limits on processes and open files");
}

inline Finding refusal_to_start(std::string reason) {
  return child_failure("the system refused to start a process", std::move(reason));
}

// Keeps at least the last `kept_bytes`, and at most twice as many, so that trimming is rare.
inline void append_keeping_tail(std::string& text, std::string_view more, size_t kept_bytes) {
  text += more;
  if (text.size() > 2 * kept_bytes) text.erase(0, text.size() - kept_bytes);
}

// For an entry of the environment, NAME=VALUE.
inline bool holds_api_key(std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find('='));
  return name.starts_with("PLUMB_") && name.ends_with("_API_KEY");
}

}  // namespace plumb
