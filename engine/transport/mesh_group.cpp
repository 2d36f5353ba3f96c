#include "transport/mesh_group.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "transport/in_process.h"

namespace plumb {
namespace {

class MeshGroup final : public Group {
 public:
  MeshGroup(Mesh& mesh, std::vector<size_t> members)
      : mesh_(mesh),
        members_(std::move(members)),
        rank_(std::ranges::find(members_, mesh.rank()) - members_.begin()),
        collective_(mesh.collective(members_)) {}

  size_t rank() const override { return rank_; }
  size_t size() const override { return members_.size(); }

  Status send(size_t to, std::span<const std::byte> bytes) override {
    return mesh_.send(members_[to], Kind::data,
                      {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }

  Status receive(size_t from, std::span<std::byte> bytes) override {
    return mesh_.receive_data(members_[from], bytes, idle_work_);
  }

  Status all_gather(std::span<std::byte> bytes, std::span<const Range> parts) override {
    if (!collective_ || bytes.size() > INT32_MAX) return Group::all_gather(bytes, parts);
    bool started = false;
    TRY(mesh_.drive([&] {
      if (!std::exchange(started, true)) collective_->start(bytes, parts);
      const bool is_done = collective_->try_finish(bytes);
      if (!is_done && idle_work_) idle_work_();
      return is_done;
    }));
    collected_.sent_bytes += parts[rank_].size() * (size() - 1);
    collected_.received_bytes += bytes.size() - parts[rank_].size();
    return {};
  }

  void while_waiting(const std::function<void()>& work) override { idle_work_ = work; }

  Finding bad_message(size_t from, std::string_view problem) const override {
    return mesh_.bad_message(members_[from], problem);
  }

  Status health() override { return mesh_.health(); }

  // A worker tells the root of its failure, and the root then ends the job for all.
  void abandon() override {}

  Traffic traffic() const override {
    const Traffic framed = mesh_.traffic();
    return {framed.sent_bytes + collected_.sent_bytes,
            framed.received_bytes + collected_.received_bytes};
  }

 private:
  Mesh& mesh_;
  std::vector<size_t> members_;
  size_t rank_;
  std::unique_ptr<Collective> collective_;
  Traffic collected_;
  std::function<void()> idle_work_;
};

// For a job in which some node has several shards. Those of one node meet in memory, and each pair
// on different nodes has a lane of the mesh.
class LanedGroup final : public Group {
 public:
  LanedGroup(Mesh& mesh, std::vector<size_t> nodes, std::unique_ptr<Group> local)
      : mesh_(mesh),
        nodes_(std::move(nodes)),
        local_(std::move(local)),
        rank_(first_on(mesh.rank()) + local_->rank()) {}

  size_t rank() const override { return rank_; }
  size_t size() const override { return nodes_.size(); }

  Status send(size_t to, std::span<const std::byte> bytes) override {
    if (nodes_[to] == mesh_.rank()) return local_->send(within_node(to), bytes);
    traffic_.sent_bytes += TRY(mesh_.send_in_lane(nodes_[to], lane(rank_, to), bytes));
    return {};
  }

  Status receive(size_t from, std::span<std::byte> bytes) override {
    if (nodes_[from] == mesh_.rank()) return local_->receive(within_node(from), bytes);
    const auto go_on = [this] { return local_->health(); };
    traffic_.received_bytes +=
        TRY(mesh_.receive_in_lane(nodes_[from], lane(from, rank_), bytes, go_on));
    return {};
  }

  Finding bad_message(size_t from, std::string_view problem) const override {
    return mesh_.bad_message(nodes_[from], problem);
  }

  Status health() override {
    TRY(mesh_.health());
    return local_->health();
  }

  void abandon() override { local_->abandon(); }
  Traffic traffic() const override { return traffic_; }  // With other nodes.

 private:
  size_t first_on(size_t node) const {
    return std::ranges::lower_bound(nodes_, node) - nodes_.begin();
  }
  size_t within_node(size_t shard) const { return shard - first_on(nodes_[shard]); }
  uint16_t lane(size_t from, size_t to) const {
    return static_cast<uint16_t>(256 * within_node(from) + within_node(to));
  }

  Mesh& mesh_;
  std::vector<size_t> nodes_;
  std::unique_ptr<Group> local_;
  size_t rank_;
  Traffic traffic_;
};

}  // namespace

std::vector<std::unique_ptr<Group>> groups_of_node(Mesh& mesh, const std::vector<size_t>& nodes) {
  std::vector<std::unique_ptr<Group>> groups;
  if (std::ranges::adjacent_find(nodes) == nodes.end()) {
    groups.push_back(mesh_group(mesh, nodes));
    return groups;
  }
  for (auto& local : in_process_group(std::ranges::count(nodes, mesh.rank())))
    groups.push_back(std::make_unique<LanedGroup>(mesh, nodes, std::move(local)));
  return groups;
}

std::unique_ptr<Group> mesh_group(Mesh& mesh, std::vector<size_t> members) {
  return std::make_unique<MeshGroup>(mesh, std::move(members));
}

std::vector<size_t> all_ranks(size_t count) {
  std::vector<size_t> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

}  // namespace plumb
