#include "base/strings.h"
#include "cli/commands/commands.h"
#include "load/open_model.h"
#include "platform/process.h"

namespace plumb {

Status pull_command(const Options& options, Console& console) {
  // An explicit pull verifies the cached copy, even though hashing takes time.
  PullOptions thorough{.recheck = true};
  thorough.timeouts.hurried = thorough.timeouts.stall;
  const std::string path = TRY(locate_model(options.model, Wanted::whole_model, console.progress(),
                                            console.findings(), thorough));
  console.set("path", path);
  // Escaped only on a terminal: a script needs the exact path.
  return console.print((is_terminal(Stream::out) ? printable(path) : path) + "\n");
}

}  // namespace plumb
