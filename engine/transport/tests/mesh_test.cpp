#include "transport/mesh.h"

#include <future>

#include "base/byte_source.h"
#include "base/random.h"
#include "conformance/test_support/expect.h"
#include "fuzz/memory_network.h"
#include "platform/pause.h"

namespace plumb {
namespace {

using fuzz::Passage;

constexpr uint32_t our_session = 7;
constexpr double patient = 600;

Arrival next_arrival(Transport& transport) {
  for (int second = 0; second < patient; ++second) {
    if (std::optional<Arrival> arrival = transport.receive(1)) return *arrival;
  }
  throw std::runtime_error("nothing arrived");
}

void expect_blamed(const Finding& finding, const char* node) {
  EXPECT_EQ(finding.evidence["worker"].text(), node) << to_text(finding);
}

// A root that is linked to the workers a and b.
struct Meshes : testing::Test {
  void link() {
    const std::vector<std::string> names = {"root", "a", "b"};
    for (size_t rank = 0; rank < 3; ++rank) transports[rank] = network.join(names[rank]);
    root = must(Mesh::open(*transports[0], {our_session, 0, names, patient}));
    for (const size_t rank : {1, 2}) {
      must(root->dial(rank, names[rank]));
      must(root->send(rank, Kind::hello, ""));
      const Connection connection = next_arrival(*transports[rank]).from;
      auto& worker = rank == 1 ? a : b;
      worker = must(Mesh::open(*transports[rank], {our_session, rank, names, patient}));
      worker->attach(0, connection);
    }
  }

  // Changes what a sends, except its heartbeats.
  void alter(const std::function<void(Frame&, Passage&)>& change) {
    network.set_hook([change](Passage& passage) {
      const std::string bytes = passage.frame;
      Frame frame = Frame::parse(bytes).value();
      if (passage.from == "a" && frame.kind != Kind::beat) change(frame, passage);
    });
  }

  fuzz::MemoryNetwork network;
  std::unique_ptr<Transport> transports[3];
  std::unique_ptr<Mesh> root;
  std::unique_ptr<Mesh> a;
  std::unique_ptr<Mesh> b;
};

TEST_F(Meshes, AThreadThatWaitsInOneLaneBlocksNoOther) {
  link();
  const auto go_on = [] { return Status(); };
  const std::string large = std::string(2 * Frame::most_payload, 'x') + "y";
  std::string late(large.size(), ' ');
  auto waiting = std::async(std::launch::async, [&] {
    return root->receive_in_lane(1, 1, std::as_writable_bytes(std::span(late)), go_on);
  });
  std::string word(4, ' ');
  must(root->send_in_lane(1, 2, bytes_of("ping")));
  must(a->receive_in_lane(0, 2, std::as_writable_bytes(std::span(word)), go_on));
  must(a->send_in_lane(0, 3, bytes_of("last")));
  const uint64_t sent = must(a->send_in_lane(0, 1, bytes_of(large)));
  EXPECT_EQ(must(waiting.get()), sent);
  EXPECT_EQ(late, large);
  must(root->receive_in_lane(1, 3, std::as_writable_bytes(std::span(word)), go_on));
  EXPECT_EQ(word, "last");
}

TEST_F(Meshes, AWaitInALaneEndsOnRequestOrOnAWrongMessage) {
  link();
  const auto stop = []() -> Status { return failure(Code::device_lost, "of another shard"); };
  must_fail(root->receive_in_lane(1, 0, {}, stop), Code::device_lost);
  must(a->send_in_lane(0, 0, bytes_of("too long")));
  must(a->send(0, Kind::data, "x"));
  must(a->send(0, Kind::reply, "\1\1"));
  for (int i = 0; i < 3; ++i) {
    expect_blamed(
        must_fail(root->receive_in_lane(1, 0, {}, [] { return Status(); }), Code::bad_message),
        "a");
  }
}

TEST_F(Meshes, MessagesOfAnyLengthArriveWholeAndInOrder) {
  link();
  constexpr size_t piece = Frame::most_payload;
  std::string text(3 * piece + 1, '\0');
  for (size_t i = 0; i < text.size(); ++i) text[i] = static_cast<char>(random_bits(1, i));
  const size_t sizes[] = {0, 1, piece - 1, piece, piece + 1, 2 * piece, text.size()};
  for (const size_t size : sizes) {
    for (const Kind kind : {Kind::chunk, Kind::data}) must(a->send(0, kind, text.substr(0, size)));
  }
  for (const size_t size : sizes) {
    const Message message = must(root->receive(1));
    std::string data(size, '\0');
    must(root->receive_data(1, std::as_writable_bytes(std::span(data))));
    EXPECT_TRUE(message.kind == Kind::chunk && message.payload == text.substr(0, size)) << size;
    EXPECT_TRUE(data == message.payload) << size;
  }
  EXPECT_EQ(root->traffic().received_bytes, a->traffic().sent_bytes);
}

TEST_F(Meshes, AMessageOneByteBeyondTheLongestIsRefused) {
  link();
  must(a->send(0, Kind::reply, std::string(Mesh::longest_message, 'x')));
  EXPECT_EQ(must(root->receive(1)).payload.size(), Mesh::longest_message);
  must(a->send(0, Kind::reply, std::string(Mesh::longest_message + 1, 'x')));
  expect_blamed(must_fail(root->receive(1), Code::bad_message), "a");
}

TEST_F(Meshes, DataOfAnotherSizeOrKindIsRefused) {
  link();
  std::byte four[4];
  for (const auto& [kind, payload] :
       {std::pair(Kind::data, "123"), {Kind::data, "12345"}, {Kind::reply, "1234"}}) {
    must(a->send(0, kind, payload));
    expect_blamed(must_fail(root->receive_data(1, four), Code::bad_message), "a");
  }
}

TEST_F(Meshes, AMessageThatRunsIntoAnotherIsRefused) {
  link();
  alter([](Frame& frame, Passage& passage) {
    frame.more = frame.kind == Kind::reply;
    passage.frame = frame.bytes();
  });
  must(a->send(0, Kind::reply, "1"));
  must(a->send(0, Kind::ask, "2"));
  expect_blamed(must_fail(root->receive(1), Code::bad_message), "a");
}

TEST_F(Meshes, ADamagedFrameEndsAWaitForAnyNode) {
  link();
  must(root->await_answer(1));
  alter([](Frame& /*frame*/, Passage& passage) { passage.frame.back() ^= 1; });
  must(a->send(0, Kind::reply, "1"));
  expect_blamed(must_fail(root->receive(2), Code::bad_message), "a");
  must_fail(root->health(), Code::bad_message);
}

TEST_F(Meshes, APeerThatSendsWithoutEndIsLostUnlessThatWasAllowed) {
  link();
  const auto flood_then_hear_b = [&] {
    const std::string bytes(Mesh::longest_message / 2, 'x');
    for (int i = 0; i < 4; ++i) static_cast<void>(a->send(0, Kind::data, bytes));
    must(b->send(0, Kind::reply, ""));
    return root->receive(2);
  };
  root->allow_backlog(1 << 20);
  must(flood_then_hear_b());
  expect_blamed(must_fail(flood_then_hear_b(), Code::bad_message), "a");
}

TEST_F(Meshes, ANodeThatFallsSilentIsNamed) {
  transports[0] = network.join("root");
  transports[1] = network.join("a");  // It stays connected, and nobody tends it.
  const Connection connection = must(transports[0]->dial("a"));
  root = must(Mesh::open(*transports[0], {our_session, 0, {"root", "a"}, shortest_timeout}));
  root->attach(1, connection);
  expect_blamed(must_fail(root->receive(1), Code::worker_lost), "a");
}

TEST_F(Meshes, NodesThatAreBusyElsewhereStillSendSignsOfLife) {
  link();
  std::promise<void> enough;
  const std::future<void> heard = enough.get_future();
  network.set_hook([&enough, beats = 0](Passage& passage) mutable {
    if (passage.from == "a" && ++beats == 3) enough.set_value();
  });
  EXPECT_EQ(heard.wait_for(std::chrono::minutes(10)), std::future_status::ready);
  network.set_hook(nullptr);
  must(root->health());
}

TEST_F(Meshes, ALossIsNoticedWithoutAWait) {
  link();
  must(root->await_answer(2));
  network.unplug("b");
  for (int naps = 0; naps < 100 * patient && root->health().ok(); ++naps) must(pause_for(0.01));
  expect_blamed(must_fail(root->health(), Code::worker_lost), "b");
}

TEST_F(Meshes, AWorkerOutlivesItsPeerButNotItsRoot) {
  link();
  must(a->dial(2, "b"));
  must(a->await_answer(2));
  must(a->send(2, Kind::data, "hi"));
  EXPECT_EQ(must(b->receive(1)).payload, "hi");
  network.unplug("b");
  expect_blamed(must_fail(a->receive(2), Code::worker_lost), "b");
  must(a->health());
  root.reset();
  expect_blamed(must_fail(a->receive(0), Code::worker_lost), "root");
  EXPECT_TRUE(a->root_left_in_order());
}

TEST_F(Meshes, AnAddressWhereNothingListensIsUnreachable) {
  link();
  must(a->dial(2, "nowhere"));
  const Finding finding = must_fail(a->await_answer(2), Code::worker_unreachable);
  expect_blamed(finding, "b");
  EXPECT_EQ(finding.evidence["seen_by"].text(), "a");
}

TEST_F(Meshes, AWorkersFindingReachesTheRootWithItsName) {
  link();
  must(b->send(0, Kind::failed, finding_to_wire(failure(Code::insufficient_memory, "full"))));
  expect_blamed(must_fail(root->receive(1), Code::insufficient_memory), "b");
}

TEST_F(Meshes, StrangersAreToldBusyAndChangeNothing) {
  link();
  const auto stranger = network.join("stranger");
  const Connection to_a = must(stranger->dial("a"));
  stranger->send(to_a, "GET / HTTP/1.1");
  stranger->send(to_a, Frame{our_session, Kind::bye}.bytes());
  stranger->send(to_a, Frame{our_session, Kind::run, false, "theirs"}.bytes());
  stranger->send(to_a, Frame{our_session + 1, Kind::join, false, to_wire(uint64_t{2})}.bytes());
  for (const uint64_t rank : {0, 1, 3}) {
    stranger->send(to_a, Frame{our_session, Kind::join, false, to_wire(rank)}.bytes());
  }
  stranger->send(to_a, Frame{99, Kind::hello}.bytes());
  const std::string answer = next_arrival(*stranger).frame;
  EXPECT_EQ(answer, (Frame{99, Kind::busy, false, to_wire(false)}.bytes()));
  stranger->close(to_a, true);

  must(root->send(1, Kind::run, "ours"));
  EXPECT_EQ(must(a->receive(0)).payload, "ours");
  must(b->dial(1, "a"));
  must(b->await_answer(1));
}

}  // namespace
}  // namespace plumb
