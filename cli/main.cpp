#include <new>

#include "cli/arguments.h"
#include "cli/one_node.h"
#include "platform/process.h"

namespace plumb {
namespace {

// Our own code returns findings; only the standard library throws.
Status dispatch(std::span<const char* const> arguments, Console& console) try {
  const Invocation invocation = TRY(parse_arguments(arguments, console));
  TRY(check_one_node(invocation.options));
  if (invocation.command != nullptr) return invocation.command(invocation.options, console);
  console.set("text", invocation.message);
  return console.print(invocation.message);
} catch (const std::bad_alloc&) {
  return failure(Code::insufficient_memory, "the system ran out of memory");
} catch (const std::exception& error) {
  return failure(Code::internal_error, error.what());
}

}  // namespace
}  // namespace plumb

int main(int argc, char** argv) {
  plumb::catch_interrupts();
  plumb::Console console;
  const int status = console.finish(plumb::dispatch({argv, static_cast<size_t>(argc)}, console));
  plumb::reraise_interrupt();
  return status;
}
