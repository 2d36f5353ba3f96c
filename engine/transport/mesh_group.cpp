#include "transport/mesh_group.h"

#include <algorithm>
#include <numeric>
#include <utility>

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
    return mesh_.receive_data(members_[from], bytes);
  }

  Status all_gather(std::span<std::byte> bytes, std::span<const Range> parts) override {
    if (!collective_ || bytes.size() > INT32_MAX) return Group::all_gather(bytes, parts);
    bool started = false;
    TRY(mesh_.drive([&] {
      if (!std::exchange(started, true)) collective_->start(bytes, parts);
      return collective_->try_finish(bytes);
    }));
    collected_.sent_bytes += parts[rank_].size() * (size() - 1);
    collected_.received_bytes += bytes.size() - parts[rank_].size();
    return {};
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
};

}  // namespace

std::unique_ptr<Group> mesh_group(Mesh& mesh, std::vector<size_t> members) {
  return std::make_unique<MeshGroup>(mesh, std::move(members));
}

std::vector<size_t> all_ranks(size_t count) {
  std::vector<size_t> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

}  // namespace plumb
