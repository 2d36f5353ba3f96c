// Frames are point-to-point messages, and exchanges use MPI's own all-gather. Nothing here blocks
// in MPI, whose waits have no deadline, except making a communicator and ending.
#include <mpi.h>

#include <algorithm>
#include <list>
#include <map>
#include <thread>

#include "base/strings.h"
#include "platform/process.h"
#include "transport/group.h"
#include "transport/transports.h"

namespace plumb {
namespace {

constexpr int frame_tag = 1;
constexpr int communicator_tag = 2;

int rank_of(const Connection& connection) {
  return static_cast<int>(parse_count(connection).value_or(0));
}

// MPI cannot cancel a collective, so its memory lasts as long as MPI does.
struct Gathering {
  MPI_Comm communicator = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  std::vector<std::byte> bytes;
  std::vector<int> counts;
  std::vector<int> starts;
};

class MpiCollective final : public Collective {
 public:
  MpiCollective(Gathering& gathering, std::vector<int> ranks, size_t own)
      : gathering_(gathering), ranks_(std::move(ranks)), own_(own) {}

  void start(std::span<const std::byte> bytes, std::span<const Range> parts) override {
    Gathering& g = gathering_;
    if (g.communicator == MPI_COMM_NULL) make_communicator();
    g.bytes.resize(bytes.size());
    std::copy_n(bytes.begin() + parts[own_].begin, parts[own_].size(),
                g.bytes.begin() + parts[own_].begin);
    g.counts.clear();
    g.starts.clear();
    for (const Range& part : parts) {
      g.counts.push_back(static_cast<int>(part.size()));
      g.starts.push_back(static_cast<int>(part.begin));
    }
    MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, g.bytes.data(), g.counts.data(), g.starts.data(),
                    MPI_BYTE, g.communicator, &g.request);
  }

  bool try_finish(std::span<std::byte> bytes) override {
    int done = 0;
    MPI_Test(&gathering_.request, &done, MPI_STATUS_IGNORE);
    if (done != 0) std::ranges::copy(gathering_.bytes, bytes.begin());
    return done != 0;
  }

 private:
  void make_communicator() {
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group members = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, static_cast<int>(ranks_.size()), ranks_.data(), &members);
    MPI_Comm_create_group(MPI_COMM_WORLD, members, communicator_tag, &gathering_.communicator);
    MPI_Group_free(&members);
    MPI_Group_free(&world);
  }

  Gathering& gathering_;
  std::vector<int> ranks_;
  size_t own_;
};

class MpiTransport final : public Transport {
 public:
  MpiTransport(int rank, int size) : rank_(rank), size_(size) {}

  // After a loss, or in the middle of an exchange, MPI_Finalize would wait for ever. By now the
  // root has printed its finding.
  ~MpiTransport() override {
    const bool mid_exchange = std::ranges::any_of(
        gatherings_, [](const auto& each) { return each.second.request != MPI_REQUEST_NULL; });
    if (lost_one_ || mid_exchange || (rank_ != 0 && !finished_)) MPI_Abort(MPI_COMM_WORLD, 1);
    // An empty frame says that there will be no more jobs.
    for (int other = 1; rank_ == 0 && other < size_; ++other) post(other, "");
    // The others may have stopped listening, so what is still unsent gets only a moment.
    const double deadline = monotonic_seconds() + 1;
    while (!sending_.empty() && monotonic_seconds() < deadline) receive(1e-3);
    MPI_Finalize();
  }

  std::string_view name() const override { return "mpi"; }

  Result<Connection> dial(const std::string& address) override {
    if (lost_one_) return failure(Code::worker_lost, "a rank has failed, so no job can follow");
    if (parse_count(address).value_or(size_) < static_cast<uint64_t>(size_)) return address;
    return failure(Code::worker_unreachable, "there is no such rank", {{"worker", address}});
  }

  void send(const Connection& to, std::string frame) override {
    post(rank_of(to), std::move(frame));
  }

  void close(const Connection& /*connection*/, bool lost) override { lost_one_ |= lost; }

  std::optional<Arrival> receive(double seconds) override {
    sending_.remove_if([](Sending& sending) {
      int done = 0;
      MPI_Test(&sending.request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    });
    if (!receiving_) start_receiving();
    int done = 0;
    if (receiving_) MPI_Test(&receiving_->request, &done, MPI_STATUS_IGNORE);
    if (done == 0) {
      // MPI can only be polled. The longer it has been quiet, the less a sleep costs.
      const double nap = std::min({seconds, (monotonic_seconds() - last_arrival_) / 64, 5e-3});
      if (nap > 0) std::this_thread::sleep_for(std::chrono::duration<double>(nap));
      return std::nullopt;
    }
    last_arrival_ = monotonic_seconds();
    Arrival arrival = std::move(receiving_->arrival);
    receiving_.reset();
    return arrival;
  }

  // Long messages move only while both sides are inside MPI.
  double max_poll_interval() const override { return 4e-3; }

  bool finished() const override { return finished_; }

  std::unique_ptr<Collective> collective(std::span<const Connection> members) override {
    std::vector<int> ranks;
    ranks.reserve(members.size());
    for (const Connection& member : members)
      ranks.push_back(member.empty() ? rank_ : rank_of(member));
    const size_t own = std::ranges::find(ranks, rank_) - ranks.begin();
    Gathering& gathering = gatherings_[ranks];
    return std::make_unique<MpiCollective>(gathering, std::move(ranks), own);
  }

 private:
  struct Sending {
    std::string frame;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  struct Receiving {
    Arrival arrival;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void post(int to, std::string frame) {
    Sending& sending = sending_.emplace_back(Sending{std::move(frame)});
    MPI_Isend(sending.frame.data(), static_cast<int>(sending.frame.size()), MPI_BYTE, to, frame_tag,
              MPI_COMM_WORLD, &sending.request);
  }

  void start_receiving() {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    MPI_Improbe(MPI_ANY_SOURCE, frame_tag, MPI_COMM_WORLD, &found, &message, &status);
    if (found == 0) return;
    int count = 0;
    MPI_Get_count(&status, MPI_BYTE, &count);
    Arrival& arrival = receiving_.emplace(Receiving{}).arrival;
    arrival = {std::to_string(status.MPI_SOURCE), std::string(count, '\0')};
    if (count == 0) {
      finished_ = true;
      arrival.closure = "it has ended";
    }
    MPI_Imrecv(arrival.frame.data(), count, MPI_BYTE, &message, &receiving_->request);
  }

  int rank_;
  int size_;
  bool finished_ = false;
  bool lost_one_ = false;
  double last_arrival_ = monotonic_seconds();
  std::list<Sending> sending_;
  std::optional<Receiving> receiving_;
  std::map<std::vector<int>, Gathering> gatherings_;
};

}  // namespace

Result<MpiWorld> join_mpi_world() {
  int provided = 0;
  int rank = 0;
  int size = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (provided < MPI_THREAD_SERIALIZED) {
    MPI_Finalize();
    return failure(Code::unsupported_feature, "this MPI cannot be called from a second thread", {},
                   "use Open MPI or MPICH");
  }
  return MpiWorld{std::make_unique<MpiTransport>(rank, size), static_cast<size_t>(rank),
                  static_cast<size_t>(size)};
}

}  // namespace plumb
