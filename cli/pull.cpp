#include "base/strings.h"
#include "cli/commands.h"
#include "load/open_model.h"

namespace plumb {

Status pull_command(const Options& options, Console& console) {
  // Whoever pulls a model again wants it current and whole, and has the time for that.
  PullOptions thorough{.recheck = true};
  thorough.patience.hurried = thorough.patience.stall;
  const std::string path = TRY(locate_model(options.model, Wanted::whole_model, console.progress(),
                                            console.findings(), thorough));
  console.set("path", path);
  return console.print(printable(path) + "\n");
}

}  // namespace plumb
