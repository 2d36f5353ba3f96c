#include "perf/micro/gathering.h"

#include <algorithm>
#include <system_error>

#include "platform/process.h"
#include "transport/in_process.h"
#include "transport/mesh_group.h"
#include "transport/transports.h"

namespace plumb::micro {
namespace {

constexpr int timeout_seconds = 60;

std::byte mark_of(size_t rank) { return static_cast<std::byte>(rank + 1); }

Result<Connection> first_caller(Transport& transport) {
  const double deadline = monotonic_seconds() + timeout_seconds;
  while (monotonic_seconds() < deadline) {
    const std::optional<Arrival> arrival = transport.receive(0.01);
    if (arrival && !arrival->closure) return arrival->from;
  }
  return failure(Code::worker_unreachable, "a connection on loopback did not arrive");
}

}  // namespace

Result<std::unique_ptr<Gathering>> Gathering::start(Medium medium, size_t shards, uint64_t bytes) {
  auto all = std::make_unique<Gathering>();
  all->shards_.resize(shards);
  all->parts_.resize(shards);
  for (size_t rank = 0; rank < shards; ++rank) {
    all->parts_[rank] = {bytes * rank / shards, bytes * (rank + 1) / shards};
    all->shards_[rank].bytes.assign(bytes, mark_of(rank));
  }
  if (medium == Medium::zeromq) {
    TRY(all->link_over_zeromq());
  } else {
    auto groups = in_process_group(shards, std::chrono::seconds(timeout_seconds));
    for (size_t rank = 0; rank < shards; ++rank) all->shards_[rank].group = std::move(groups[rank]);
  }
  try {
    all->followers_.reserve(shards);
    for (Shard& shard : std::span(all->shards_).subspan(1)) {
      all->followers_.emplace_back(&Gathering::follow, all.get(), std::ref(shard));
    }
  } catch (const std::system_error& error) {
    return failure(Code::insufficient_memory, "the system refused to start a thread",
                   {{"reason", error.what()}});
  }
  return all;
}

Status Gathering::link_over_zeromq() {
  const size_t count = shards_.size();
  std::vector<std::string> names(count, "root");
  Shard& root = shards_[0];
  root.transport = TRY(zeromq_dialer(std::nullopt));
  for (size_t rank = 1; rank < count; ++rank) {
    Address address{"127.0.0.1", 0};
    shards_[rank].transport = TRY(zeromq_listener(address, std::nullopt));
    names[rank] = address.text();
  }
  root.mesh = TRY(Mesh::open(*root.transport, {1, 0, names, timeout_seconds}));
  for (size_t rank = 1; rank < count; ++rank) {
    Shard& shard = shards_[rank];
    TRY(root.mesh->dial(rank, names[rank]));
    TRY(root.mesh->send(rank, Kind::hello, {}));
    const Connection caller = TRY(first_caller(*shard.transport));
    shard.mesh = TRY(Mesh::open(*shard.transport, {1, rank, names, timeout_seconds}));
    shard.mesh->attach(0, caller);
    for (size_t earlier = 1; earlier < rank; ++earlier) {
      TRY(shard.mesh->dial(earlier, names[earlier]));
      TRY(shard.mesh->await_answer(earlier));
    }
  }
  for (Shard& shard : shards_) shard.group = mesh_group(*shard.mesh, all_ranks(count));
  return {};
}

Gathering::~Gathering() {
  if (!shards_.empty()) shards_[0].leave();
  for (std::thread& follower : followers_) follower.join();
}

void Gathering::Shard::leave() {
  if (group) group->abandon();
  group.reset();
  mesh.reset();
}

void Gathering::follow(Shard& shard) const {
  while (shard.group->all_gather(shard.bytes, parts_).ok()) {
  }
  shard.leave();
}

Status Gathering::gather() { return shards_[0].group->all_gather(shards_[0].bytes, parts_); }

Status Gathering::check() const {
  for (size_t rank = 0; rank < parts_.size(); ++rank) {
    const auto part = std::span(shards_[0].bytes).subspan(parts_[rank].begin, parts_[rank].size());
    if (std::ranges::count(part, mark_of(rank)) != std::ssize(part)) {
      return failure(Code::internal_error, "a shard's part did not arrive", {{"shard", rank}});
    }
  }
  return {};
}

}  // namespace plumb::micro
