#include "cluster/worker.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "cluster/messages.h"
#include "cluster/worker_job.h"
#include "platform/host.h"
#include "platform/process.h"

namespace plumb {
namespace {

// A root that has been told of a failure ends the job. Until then this node stays linked, or the
// others would report it, and not the cause, as lost.
void report_and_linger(Mesh& mesh, const Finding& finding, double timeout) {
  if (!mesh.send(0, Kind::failed, finding_to_wire(finding)).ok()) return;
  const double deadline = monotonic_seconds() + timeout;
  static_cast<void>(mesh.drive([&] { return monotonic_seconds() > deadline; }));
}

Status serve_root(Transport& transport, const Connection& root, uint32_t session,
                  const Hello& hello, const WorkerSettings& settings) {
  const auto mesh =
      TRY(Mesh::open(transport, {session, hello.rank, hello.names, hello.timeout, hello.link}));
  mesh->attach(0, root);
  settings.log(fmt::format("serving a root, as node {} of {}", hello.rank + 1, hello.names.size()));
  Status end;
  try {
    end = follow_orders(*mesh, settings);
  } catch (const std::bad_alloc&) {
    end = failure(Code::insufficient_memory, "the system ran out of memory");
  }
  if (mesh->root_left_in_order() || !check_interrupt().ok()) return {};
  report_and_linger(*mesh, end.finding(), hello.timeout);
  return end;
}

// In a hello from another build, only the leading build name can be parsed.
Result<Hello> read_hello(const Frame& frame) {
  std::string theirs;
  Decoder start(frame.payload);
  start(theirs);
  if (start.sound() && theirs != build_name()) {
    theirs = shortened(theirs, 100);
    return failure(Code::version_mismatch,
                   fmt::format("it runs build {}, and the root runs {}", build_name(), theirs),
                   {{"worker_version", build_name()}, {"root_version", theirs}});
  }
  std::optional<Hello> hello = from_wire<Hello>(frame.payload);
  if (hello && is_sound(*hello) && !frame.more) return std::move(*hello);
  return failure(Code::bad_message, "a root's greeting is malformed");
}

void answer_hello(Transport& transport, const Connection& from, const Frame& frame,
                  const WorkerSettings& settings) {
  const Result<Hello> hello = read_hello(frame);
  if (!hello.ok()) {
    const std::string refusal = finding_to_wire(hello.finding());
    transport.send(from, Frame{frame.session, Kind::failed, false, refusal}.bytes());
    settings.log("refused a root: " + hello.finding().message);
    return;
  }
  const Status end = serve_root(transport, from, frame.session, *hello, settings);
  restart_memory_count();
  if (!end.ok())
    settings.log(fmt::format("{}: {}", code_name(end.finding().code), end.finding().message));
  if (check_interrupt().ok()) settings.log("the job is over; waiting for the next root");
}

}  // namespace

Status serve_roots(Transport& transport, const WorkerSettings& settings) {
  while (!transport.finished()) {
    TRY(check_interrupt());
    const std::optional<Arrival> arrival = transport.receive(0.2);
    const std::optional<Frame> frame = arrival ? Frame::parse(arrival->frame) : std::nullopt;
    if (frame && frame->kind == Kind::hello)
      answer_hello(transport, arrival->from, *frame, settings);
  }
  return {};
}

}  // namespace plumb
