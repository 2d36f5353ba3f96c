#include "cli/entry.h"

#include <cstdlib>
#include <exception>
#include <new>

#include "base/exceptions.h"
#include "cli/nodes.h"
#include "cli/output_guard.h"

namespace plumb {
namespace {

Status dispatch(const Invocation& invocation, Nodes& nodes, Console& console) {
  if (invocation.command == nullptr) {
    console.set("text", invocation.message);
    return console.print(invocation.message);
  }
  Options options = invocation.options;
  return with_guarded_outputs(invocation.command, invocation.options, [&]() -> Status {
    TRY(nodes.gather(options));
    return invocation.command(options, console);
  });
}

// CLI11 allocates inside noexcept functions, where running out of memory ends the process. While
// this object lives, that end is a finding. Nothing needs cleaning up so early.
class ParserGuard {
 public:
  explicit ParserGuard(const Console& console) {
    guarded = &console;
    usual_handler = std::set_terminate(end_process);
  }
  ParserGuard(const ParserGuard&) = delete;
  ParserGuard& operator=(const ParserGuard&) = delete;
  ~ParserGuard() {
    std::set_terminate(usual_handler);
    guarded = nullptr;
  }

 private:
  static void end_process() {
    try {
      if (const std::exception_ptr thrown = std::current_exception())
        std::rethrow_exception(thrown);
    } catch (const std::bad_alloc&) {
      std::_Exit(guarded->finish_without_memory());
    } catch (...) {
      usual_handler();
    }
    usual_handler();
  }

  static inline const Console* guarded = nullptr;
  static inline std::terminate_handler usual_handler = nullptr;
};

Result<Invocation> parse_guarded(std::span<const char* const> arguments, Console& console) {
  const ParserGuard guard(console);
  return parse_arguments(arguments, console);
}

template <class Work>
int run_and_report(Console& console, const Work& work) try {
  return console.finish(outcome_of(work));
} catch (const std::bad_alloc&) {
  return console.finish_without_memory();
}

}  // namespace

int run_command_line(std::span<const char* const> arguments) {
  Nodes nodes;
  Console console;
  return run_and_report(console, [&]() -> Status {
    const Result<Invocation> invocation = parse_guarded(arguments, console);
    if (invocation.ok() && invocation->command == worker_command) {
      return dispatch(*invocation, nodes, console);  // A worker may itself be started by mpirun.
    }
    TRY(nodes.join_launcher());
    if (nodes.is_launched_worker()) {
      console.use_json(false);
      return nodes.serve_launched(invocation.ok() ? invocation->options : Options());
    }
    TRY(invocation.status());
    console.show_progress_on_terminal();
    return dispatch(*invocation, nodes, console);
  });
}

int run_invocation(const Invocation& invocation, Console& console) {
  Nodes nodes;
  return run_and_report(console, [&] { return dispatch(invocation, nodes, console); });
}

}  // namespace plumb
