#include "cluster/worker_job.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "cluster/profile_backends.h"
#include "cluster/speed_probe.h"
#include "cluster/weight_stream.h"
#include "platform/host.h"
#include "platform/memory.h"
#include "runtime/devices/self_test.h"
#include "runtime/shard.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

class WorkerJob {
 public:
  WorkerJob(Mesh& mesh, const WorkerSettings& settings)
      : mesh_(mesh),
        settings_(settings),
        facts_(this_node(settings.memory_limit, resident_memory())) {
    facts_.threads = settings.threads.value_or(0);
    facts_.caches = settings.cache != nullptr;
  }

  Status follow() {
    Findings told_at_the_start;
    backend_ = TRY(open_node_backend(settings_.devices, told_at_the_start));
    facts_ = on_backend(facts_, backend_);
    std::string reply = to_wire(facts_);
    while (true) {
      TRY(mesh_.send(0, Kind::reply, reply));
      const Message order = TRY(mesh_.receive(0));
      reply = TRY(obey(order));
    }
  }

 private:
  Result<std::string> obey(const Message& order) {
    if (order.kind == Kind::run && shard_) return run(TRY(decoded<std::vector<Batch>>(order)));
    if (order.kind == Kind::measure_memory) return to_wire(peak_memory());
    if (shard_) return invalid_command();
    if (order.kind == Kind::link) return link(TRY(decoded<std::vector<Dial>>(order)));
    if (order.kind == Kind::prepare_probe) return prepare_probe(TRY(decoded<ProbeOrder>(order)));
    if (order.kind == Kind::assign) return load(TRY(decoded<Assignment>(order)));
    if (!probe_) return invalid_command();
    if (order.kind == Kind::measure_speed) return to_wire(probe_->measure());
    if (order.kind != Kind::measure_links) return invalid_command();
    const auto largest = TRY(decoded<uint64_t>(order));
    const auto everyone = mesh_group(mesh_, all_ranks(mesh_.size()));
    return to_wire(TRY(probe_links(*everyone, largest, [&] { probe_->simulate_compute(); })));
  }

  template <class T>
  Result<T> decoded(const Message& order) const {
    return mesh_.decode<T>(0, order, order.kind);
  }

  Finding invalid_command() const {
    return mesh_.bad_message(0, "a command is out of sequence or has invalid values");
  }

  Result<std::string> link(const std::vector<Dial>& dials) {
    for (const Dial& dial : dials) {
      if (dial.rank >= mesh_.size() || dial.rank == mesh_.rank()) return invalid_command();
      TRY(mesh_.dial(dial.rank, dial.address));
    }
    for (const Dial& dial : dials) TRY(mesh_.await_answer(dial.rank));
    return "";
  }

  Result<std::string> prepare_probe(const ProbeOrder& order) {
    if (!is_sound(order)) return invalid_command();
    probe_.reset();
    probe_ = std::make_unique<SpeedProbe>(TRY(SpeedProbe::create(order, facts_, backend_)));
    return "";
  }

  Status check_room(const Model& model, const Layout& layout, size_t shard) {
    const MemoryNeed need = memory_need({ModelProfile(model), pass_}, layout, shard, facts_);
    mesh_.allow_backlog(backlog_for(need, layout));
    const uint64_t budget = facts_.budget().value_or(UINT64_MAX);
    if (need.total() <= budget) return {};
    return failure(Code::insufficient_memory,
                   fmt::format("its share needs {}, and {} is available",
                               format_byte_size(need.total()), format_byte_size(budget)),
                   {{"needed_bytes", need.total()}, {"budget_bytes", budget}});
  }

  // The root has planned for this very device, so no other can stand in.
  Status test_device(const Model& model) {
    DeviceRequest request = settings_.devices;
    request.names = {backend_.id()};
    std::vector<Backend> backends = {backend_};
    Findings warnings;
    TRY(test_backends(backends, request, model, pass_, warnings));
    for (const Finding& finding : warnings) settings_.log(finding.message);
    backend_ = backends.front();
    return {};
  }

  Result<std::string> load(const Assignment& order) {
    std::optional<Model> model = model_from_outline(order.model);
    if (!model || !is_sound(order, mesh_.rank(), mesh_.size())) return invalid_command();
    probe_.reset();
    restart_memory_count();
    const std::vector<size_t> members(order.plan.members.begin(), order.plan.members.end());
    for (size_t peer = 0; peer < mesh_.size(); ++peer) {
      if (!std::ranges::binary_search(members, peer)) mesh_.dismiss(peer);
    }
    auto group = mesh_group(mesh_, members);
    const Layout layout = lay_out(model->config, order.plan.split, order.plan.proportions);
    const Share& share = layout.shares[group->rank()];
    pass_ = order.settings;
    config_ = model->config;
    capacity_ = StateCapacity(ModelNeeds(config_), pass_);
    facts_.threads = order.threads;
    TRY(check_room(*model, layout, group->rank()));

    TRY(test_device(*model));
    const cpu::Isa isa = TRY(cpu::choose_isa(order.isa));
    WeightStream stream(mesh_, *model, share, stream_window_bytes(members.size()), settings_.cache);
    uint64_t bytes = 0;
    const Progress count = [&](auto /*what*/, uint64_t done, uint64_t /*total*/) { bytes = done; };
    shard_ = std::make_unique<Shard>(TRY(
        Shard::load(*model, std::move(group), layout, pass_, isa, order.threads, count, backend_)));
    settings_.log(fmt::format("loaded {} for the {} split, {} of it from the cache; threads: {}",
                              format_byte_size(bytes), split_name(layout.split),
                              format_byte_size(stream.cached_bytes()), order.threads));
    return "";
  }

  Result<std::string> run(const std::vector<Batch>& batches) {
    if (!is_sound(batches, pass_, config_, capacity_)) return invalid_command();
    return to_wire(TRY(shard_->run(batches, nullptr)));
  }

  Mesh& mesh_;
  const WorkerSettings& settings_;
  NodeFacts facts_;
  Backend backend_;
  std::unique_ptr<SpeedProbe> probe_;
  std::unique_ptr<Shard> shard_;
  PassSettings pass_;
  ModelConfig config_;
  StateCapacity capacity_;
};

}  // namespace

Finding follow_orders(Mesh& mesh, const WorkerSettings& settings) {
  return WorkerJob(mesh, settings).follow().finding();
}

}  // namespace plumb
