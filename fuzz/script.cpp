#include "fuzz/script.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "base/strings.h"
#include "cluster/weight_stream.h"
#include "fuzz/promises.h"

namespace plumb::fuzz {
namespace {

using Devices = std::vector<NodeFacts>;

constexpr const char* sound_root = "the sound root";  // A script's connections start with @.

std::string content_of(const VirtualFile& line) {
  std::string bytes = line.bytes;
  if (line.size != 0) bytes.resize(std::min<uint64_t>(line.size, Frame::most_payload + 1));
  return bytes;
}

bool takes_a_stamp(std::string_view frame) {
  return frame.size() >= Frame::header_bytes &&
         (Frame::kind_of(frame) == Kind::data || Frame::kind_of(frame) == Kind::run);
}

template <class Order>
std::optional<Order> with_few_threads(std::string& payload) {
  std::optional<Order> order = from_wire<Order>(payload);
  if (order && order->threads > 2 && order->threads <= limits::threads) {
    order->threads = 2;
    payload = to_wire(*order);
  }
  return order;
}

}  // namespace

ScriptedTransport::ScriptedTransport(std::span<const VirtualFile> script, bool then_a_sound_root)
    : script_(script), sound_root_due_(then_a_sound_root) {}

Result<Connection> ScriptedTransport::dial(const std::string& address) {
  Connection connection = "@" + address;
  while (!open_.insert(connection).second) connection += "'";
  return connection;
}

void ScriptedTransport::send(const Connection& to, std::string bytes) {
  if (linked_ && takes_a_stamp(bytes) && !Frame::parse(bytes)) {
    bytes.resize(bytes.size() - sizeof(double));
  }
  const std::optional<Frame> frame = Frame::parse(bytes);
  promise(frame.has_value(), "a node sends sound frames");
  if (frame->kind == Kind::hello) session_ = frame->session;
  if (frame->kind == Kind::ask) asks_.push_back(from_wire<Ask>(frame->payload).value());
  if (frame->kind == Kind::failed) {
    const std::optional<Finding> finding = finding_from_wire(frame->payload);
    promise(finding && !frame->more, "a worker's finding can be read");
    check(*finding);
  }
  if (frame->kind != Kind::reply) return;
  ran_a_pass_ |= assignment_ && from_wire<PassRecord>(frame->payload);
  welcomed_ |= to == sound_root && from_wire<Devices>(frame->payload);
}

// An emulated link takes in all that there is, so without pauses it would swallow the script.
std::optional<Arrival> ScriptedTransport::receive(double /*seconds*/) {
  if (std::exchange(pausing_, false)) return std::nullopt;
  std::optional<Arrival> arrival = next_arrival();
  pausing_ = linked_ && arrival;
  if (pausing_ && takes_a_stamp(arrival->frame)) arrival->frame += to_wire(0.0);
  return arrival;
}

std::optional<Arrival> ScriptedTransport::next_arrival() {
  const auto gives_weights = [&] { return script_.front().name.starts_with("weights"); };
  while (!script_.empty() && gives_weights() && asks_.empty()) script_ = script_.subspan(1);
  if (!script_.empty()) {
    const VirtualFile& line = script_.front();
    if (!gives_weights()) script_ = script_.subspan(1);
    return play(line);
  }
  if (!open_.empty()) return Arrival{open_.extract(open_.begin()).value(), {}, "the script ended"};
  if (std::exchange(sound_root_due_, false)) {
    open_.insert(sound_root);
    const Hello hello{std::string(build_name()), 1, {"root", "a"}, default_timeout};
    return Arrival{sound_root, Frame{session_, Kind::hello, false, to_wire(hello)}.bytes()};
  }
  promise(++idle_waits_ < 100, "nothing waits once every connection has closed");
  return std::nullopt;
}

Arrival ScriptedTransport::play(const VirtualFile& line) {
  const size_t at = std::min(line.name.find('@'), line.name.size());
  const Connection from = at == line.name.size() ? "@" : line.name.substr(at);
  std::string what = line.name.substr(0, at);
  const bool more = std::erase(what, '+') != 0;
  const uint32_t session = session_ + (std::erase(what, '~') != 0 ? 1 : 0);
  if (what == "close") {
    open_.erase(from);
    return {from, {}, line.bytes};
  }
  open_.insert(from);
  if (line.name.starts_with("weights")) {
    const std::string zeros = zeros_for(asks_.front());
    asks_.pop_front();
    return {from, Frame{session, Kind::chunk, more, zeros}.bytes()};
  }
  std::string payload = content_of(line);
  if (what == "hello") payload.insert(0, to_wire(std::string(build_name())));
  const std::optional<uint64_t> number = what == "hello" ? 0 : parse_count(what);
  if (!number) {
    // Valid frames must come by the numbered form below, which limits what they ask for.
    if (Frame::parse(payload)) payload.clear();
    return {from, payload};
  }
  const auto kind = static_cast<Kind>(*number % 256);
  return {from, Frame{session, kind, more, tamed(kind, std::move(payload))}.bytes()};
}

std::string ScriptedTransport::tamed(Kind kind, std::string payload) {
  relayed_a_finding_ |= kind == Kind::failed;
  if (kind == Kind::prepare_probe) with_few_threads<ProbeOrder>(payload);
  if (kind == Kind::assign) {
    assignment_ = with_few_threads<Assignment>(payload);
    chunk_bytes_.clear();
    asks_.clear();
  }
  if (const auto hello = kind == Kind::hello ? from_wire<Hello>(payload) : std::nullopt) {
    rank_ = hello->rank;
    linked_ |= hello->link.has_value();
  }
  if (auto facts = kind == Kind::reply ? from_wire<Devices>(payload) : std::nullopt) {
    for (NodeFacts& device : *facts) device.caches = false;
    payload = to_wire(*facts);
  }
  return payload;
}

std::string ScriptedTransport::zeros_for(const Ask& ask) {
  if (chunk_bytes_.empty() && assignment_ &&
      is_sound(*assignment_, rank_, limits::nodes, limits::devices)) {
    const std::optional<Model> model = model_from_outline(assignment_->model);
    if (!model) return {};
    const Layout layout = lay_out(model->config, assignment_->split, assignment_->proportions,
                                  assignment_->replication);
    for (const HeldRows& chunk : chunks_of(*model, layout.shares, assignment_->nodes(), rank_)) {
      chunk_bytes_.push_back(std::min<uint64_t>(chunk.bytes(), Frame::most_payload));
    }
  }
  return std::string(ask.chunk < chunk_bytes_.size() ? chunk_bytes_[ask.chunk] : 0, '\0');
}

void ScriptedTransport::check(const Finding& finding) const {
  if (finding.code != Code::internal_error || !relayed_a_finding_) check_finding(finding);
}

}  // namespace plumb::fuzz
