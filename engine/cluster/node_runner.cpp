#include "cluster/node_runner.h"

#include <algorithm>
#include <set>

#include "cluster/messages.h"
#include "cluster/weight_stream.h"
#include "platform/memory.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

// Checks the workers before each read, so that a slow disk does not delay the report of a lost one.
class WatchedSource final : public ByteSource {
 public:
  WatchedSource(SourcePtr source, Mesh& mesh) : source_(std::move(source)), mesh_(mesh) {}

  std::string name() const override { return source_->name(); }
  uint64_t size() const override { return source_->size(); }
  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    TRY(mesh_.health());
    return source_->read_at(offset, out);
  }

 private:
  SourcePtr source_;
  Mesh& mesh_;
};

class NodeRunner final : public Runner {
 public:
  using Records = Result<std::vector<PassRecord>>;

  NodeRunner(std::unique_ptr<Mesh> mesh, std::vector<size_t> workers, Split split, size_t stages,
             std::unique_ptr<Runner> own)
      : mesh_(std::move(mesh)),
        workers_(std::move(workers)),
        split_(split),
        stages_(stages),
        own_(std::move(own)) {}

  Records run(std::span<const Batch> batches, const LogitsSink& sink) override {
    return unless_broken([&]() -> Records {
      std::vector<PassRecord> records = TRY(send_orders(batches));
      records.front().add(merged(TRY(own_->run(batches, sink)), split_));
      return with_replies(std::move(records));
    });
  }

  size_t stages() const override { return stages_; }

  // Workers take their orders in turn, so they need not know that the root is ahead.
  Records begin(const Batch& batch) override {
    return unless_broken([&]() -> Records {
      std::vector<PassRecord> records = TRY(send_orders({&batch, 1}));
      records.front().add(merged(TRY(own_->begin(batch)), split_));
      return records;
    });
  }

  Records finish(const Batch& batch, const LogitsSink& sink) override {
    return unless_broken([&]() -> Records {
      std::vector<PassRecord> records = TRY(own_->finish(batch, sink));
      records.resize(1 + workers_.size());
      return with_replies(std::move(records));
    });
  }

  Status health() override { return broken_.ok() ? mesh_->health() : broken_; }

  Result<std::vector<uint64_t>> peak_memory_by_node() override {
    TRY(broken_);
    std::vector<uint64_t> peaks = {peak_memory()};
    for (const size_t worker : workers_) {
      TRY(mesh_->send(worker, Kind::measure_memory, {}));
      peaks.push_back(TRY(mesh_->receive_as<uint64_t>(worker, Kind::reply)));
    }
    return peaks;
  }

 private:
  Records unless_broken(const std::function<Records()>& work) {
    TRY(broken_);
    // If this throws, the workers are left in the middle of a pass.
    broken_ = unfinished_;
    Records records = work();
    broken_ = records.status();
    return records;
  }

  // The nodes' own records omit the bytes of the `run` command and of the replies, so these two add
  // them.
  Records send_orders(std::span<const Batch> batches) {
    const std::string order = to_wire(std::vector(batches.begin(), batches.end()));
    std::vector<PassRecord> records(1 + workers_.size());
    for (size_t i = 0; i < workers_.size(); ++i) {
      const uint64_t before = mesh_->traffic().sent_bytes;
      TRY(mesh_->send(workers_[i], Kind::run, order));
      const uint64_t ordered = mesh_->traffic().sent_bytes - before;
      records.front().traffic.sent_bytes += ordered;
      records[i + 1].traffic.received_bytes = ordered;
    }
    return records;
  }

  Records with_replies(std::vector<PassRecord> records) {
    for (size_t i = 0; i < workers_.size(); ++i) {
      const uint64_t before = mesh_->traffic().received_bytes;
      PassRecord record = TRY(mesh_->receive_as<PassRecord>(workers_[i], Kind::reply));
      if (!is_sound(record)) return mesh_->bad_message(workers_[i], "it reported invalid timings");
      const uint64_t replied = mesh_->traffic().received_bytes - before;
      record.traffic.sent_bytes += replied;
      records.front().traffic.received_bytes += replied;
      records[i + 1].add(std::move(record));
    }
    return records;
  }

  std::unique_ptr<Mesh> mesh_;
  std::vector<size_t> workers_;
  Split split_;
  size_t stages_;
  std::unique_ptr<Runner> own_;
  Status broken_;
  const Status unfinished_ = failure(Code::internal_error, "an earlier pass did not finish");
};

// A second shard on the root would have a thread of its own, whose residual could reach a worker
// after the next order.
size_t stages_of(const Layout& layout, std::span<const size_t> nodes) {
  if (layout.split != Split::layers || std::ranges::count(nodes, size_t{0}) != 1) return 1;
  std::set<size_t> working = {0};
  for (size_t shard = 0; shard < nodes.size(); ++shard) {
    if (!layout.shares[shard].layers.empty()) working.insert(nodes[shard]);
  }
  return working.size();
}

}  // namespace

PlanOutline outline_of(const Plan& plan) {
  const std::vector<size_t> members = plan.members();
  return {plan.split, {members.begin(), members.end()}, plan.proportions, plan.replication};
}

Result<LoadedModel> load_on_nodes(std::unique_ptr<Mesh> mesh, const Model& model, const Plan& plan,
                                  const ClusterProfile& cluster_profile, Placement placement,
                                  const std::string& isa, const Progress& progress) {
  const Layout layout = lay_out(model.config, plan.split, plan.proportions, plan.replication);
  Assignment assignment{outline_of(model),    plan.split, {},  plan.proportions,
                        placement.settings(), 0,          isa, plan.replication};
  uint64_t backlog = 0;
  for (const PlannedNode& node : plan.nodes) {
    const NodeFacts& facts = cluster_profile.nodes[node.rank];
    assignment.sites.push_back({facts.process, facts.index});
    if (facts.process == 0) backlog += backlog_for(node.need, layout);
  }
  const std::vector<size_t> nodes = assignment.nodes();
  std::vector<size_t> workers;
  for (size_t rank = 1; rank < mesh->size(); ++rank) {
    if (std::ranges::binary_search(nodes, rank)) {
      workers.push_back(rank);
    } else {
      mesh->dismiss(rank);
    }
  }
  for (size_t i = 0; i < workers.size(); ++i) {
    assignment.threads = placement.nodes[i + 1].threads;
    TRY(mesh->send(workers[i], Kind::assign, to_wire(assignment)));
  }
  mesh->allow_backlog(backlog);
  placement.sent_weight_bytes = TRY(serve_weights(*mesh, model, nodes, layout.shares, progress));

  Model watched = model;
  for (auto& [key, tensor] : watched.tensors) {
    tensor.source = std::make_shared<WatchedSource>(tensor.source, *mesh);
  }
  const LocalDevices devices{placement.backends, placement.isa, placement.threads};
  auto own = TRY(load_shards(watched, groups_of_node(*mesh, nodes), layout, placement.settings(),
                             devices, progress));
  LoadedModel loaded{std::move(placement)};
  loaded.runner = std::make_unique<NodeRunner>(std::move(mesh), std::move(workers), plan.split,
                                               stages_of(layout, nodes), std::move(own));
  return loaded;
}

}  // namespace plumb
