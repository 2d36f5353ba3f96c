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
#include "runtime/runner.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

class WorkerJob {
 public:
  WorkerJob(Mesh& mesh, const WorkerSettings& settings) : mesh_(mesh), settings_(settings) {}

  Status follow() {
    Findings told_at_the_start;
    backends_ = TRY(open_worker_backends(settings_.devices, told_at_the_start));
    facts_ = facts_of(backends_, settings_.devices, settings_.memory_limit, resident_memory());
    TRY(measure_host_links(backends_, facts_));
    for (NodeFacts& device : facts_) {
      device.threads = settings_.threads.value_or(0);
      device.caches = settings_.cache != nullptr;
    }
    std::string reply = to_wire(facts_);
    while (true) {
      TRY(mesh_.send(0, Kind::reply, reply));
      const Message order = TRY(mesh_.receive(0));
      reply = TRY(obey(order));
    }
  }

 private:
  Result<std::string> obey(const Message& order) {
    if (order.kind == Kind::run && shards_) return run(TRY(decoded<std::vector<Batch>>(order)));
    if (order.kind == Kind::measure_memory) return to_wire(peak_memory());
    if (shards_) return invalid_command();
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
    probe_ = std::make_unique<NodeProbe>(TRY(NodeProbe::create(order, facts_, backends_)));
    return "";
  }

  static Status check_need(std::string_view what, uint64_t need, std::optional<uint64_t> budget) {
    if (!budget || need <= *budget) return {};
    return failure(Code::insufficient_memory,
                   fmt::format("{} needs {}, and {} is available", what, format_byte_size(need),
                               format_byte_size(*budget)),
                   {{"needed_bytes", need}, {"budget_bytes", *budget}});
  }

  Status check_room(const Model& model, const Layout& layout, const Assignment& order) {
    const Problem problem{ModelProfile(model), pass_};
    const NodeFacts host = facts_.front().on_its_host();
    uint64_t backlog = 0;
    uint64_t on_host = host.resident_bytes;
    for (size_t shard = 0; shard < order.sites.size(); ++shard) {
      if (order.sites[shard].node != mesh_.rank()) continue;
      NodeFacts& device = facts_[order.sites[shard].device];
      device.threads = order.threads;
      const MemoryNeed need = memory_need(problem, layout, shard, device);
      backlog += backlog_for(need, layout);
      on_host = checked_add(on_host, need.new_host_bytes(device)).value_or(UINT64_MAX);
      const std::string share = facts_.size() > 1 ? "its share on " + device.name : "its share";
      TRY(check_need(share, need.total(), device.budget()));
    }
    mesh_.allow_backlog(backlog);
    if (!host.available_bytes || host.memory_limit) return {};
    return check_need("its part of the job", on_host, host.budget());
  }

  // The root has planned for these very devices, so no others can stand in.
  Result<std::vector<Backend>> tested_devices(const Model& model, const Assignment& order) const {
    DeviceRequest request = settings_.devices;
    request.names.clear();
    std::vector<Backend> backends;
    for (const ShardSite& site : order.sites) {
      if (site.node == mesh_.rank()) backends.push_back(backends_[site.device]);
    }
    Findings warnings;
    TRY(test_backends(backends, request, model, pass_, warnings));
    for (const Finding& finding : warnings) settings_.log(finding.message);
    return backends;
  }

  Result<std::string> load(const Assignment& order) {
    std::optional<Model> model = model_from_outline(order.model);
    if (!model || !is_sound(order, mesh_.rank(), mesh_.size(), backends_.size()))
      return invalid_command();
    probe_.reset();
    restart_memory_count();
    const std::vector<size_t> nodes = order.nodes();
    for (size_t peer = 0; peer < mesh_.size(); ++peer) {
      if (!std::ranges::binary_search(nodes, peer)) mesh_.dismiss(peer);
    }
    auto groups = groups_of_node(mesh_, nodes);
    const Layout layout = lay_out(model->config, order.split, order.proportions, order.replication);
    pass_ = order.settings;
    split_ = order.split;
    config_ = model->config;
    capacity_ = StateCapacity(ModelNeeds(config_), pass_);
    TRY(check_room(*model, layout, order));

    LocalDevices devices{.threads = order.threads};
    devices.backends = TRY(tested_devices(*model, order));
    devices.isa = TRY(cpu::choose_isa(order.isa));
    WeightStream stream(mesh_, *model, layout.shares, nodes, settings_.cache);
    shards_ = TRY(load_shards(*model, std::move(groups), layout, pass_, devices, ignore_progress));
    settings_.log(fmt::format("loaded {} for the {} split, {} of it from the cache; threads: {}",
                              format_byte_size(stream.bytes()), split_name(layout.split),
                              format_byte_size(stream.cached_bytes()), order.threads));
    return "";
  }

  Result<std::string> run(const std::vector<Batch>& batches) {
    if (!is_sound(batches, pass_, config_, capacity_)) return invalid_command();
    return to_wire(merged(TRY(shards_->run(batches, nullptr)), split_));
  }

  Mesh& mesh_;
  const WorkerSettings& settings_;
  std::vector<Backend> backends_;
  std::vector<NodeFacts> facts_;  // For each of those.
  std::unique_ptr<NodeProbe> probe_;
  std::unique_ptr<Runner> shards_;
  Split split_ = Split::rows;
  PassSettings pass_;
  ModelConfig config_;
  StateCapacity capacity_;
};

}  // namespace

Finding follow_orders(Mesh& mesh, const WorkerSettings& settings) {
  return WorkerJob(mesh, settings).follow().finding();
}

}  // namespace plumb
