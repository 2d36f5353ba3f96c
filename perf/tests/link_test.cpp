// Time is a variable here: nothing waits.
#include <algorithm>
#include <cmath>
#include <deque>

#include "conformance/test_support/expect.h"
#include "transport/emulated_link.h"
#include "transport/frame.h"
#include "transport/wire.h"

namespace plumb {
namespace {

TEST(LinkModel, ReadsWhatPeopleTypeAndItsOwnText) {
  const std::pair<const char*, const char*> cases[] = {
      {"1ms,1gbit", "1ms,1gbit"},
      {"1Gbps, 500 us", "0.5ms,1gbit"},
      {"250µs", "0.25ms"},
      {"1s", "1000ms"},
      {"2500kbit", "0ms,2.5mbit"},
      {"3ms,100mbit,2ms", "3ms,100mbit,jitter=2ms"},
      {"jitter=2ms,3ms", "3ms,jitter=2ms"},
      {"Wi-Fi", "3ms,100mbit,jitter=2ms"},
      {"gigabit", "0.1ms,1gbit"}};
  for (const auto& [typed, text] : cases) {
    EXPECT_EQ(LinkModel::parse(typed).value_or(LinkModel()).text(), text) << typed;
    EXPECT_EQ(LinkModel::parse(text).value_or(LinkModel()).text(), text);
  }
  EXPECT_TRUE(LinkModel::parse("0.5s,2gbit,jitter=0.25s") == (LinkModel{0.5, 2e9, 0.25}));
}

TEST(LinkModel, RefusesTheRest) {
  for (const char* typed : {"",
                            ",",
                            "1",
                            "ms",
                            "1ms,",
                            "1 hour",
                            "-1ms",
                            "2s",
                            "nanms",
                            "infgbit",
                            "1e999ms",
                            "0gbit",
                            "1kbit",
                            "1gbit,2gbit",
                            "1ms,jitter=2ms",
                            "jitter=1ms",
                            "3ms,2ms,1ms",
                            "3ms,1ms,jitter=1ms",
                            "jitter=0ms,jitter=0ms",
                            "1ms,jitter=1gbit"}) {
    EXPECT_FALSE(LinkModel::parse(typed)) << typed;
  }
}

TEST(LinkModel, AFullPacketTakes1538BytesOfEthernet) {
  EXPECT_DOUBLE_EQ((LinkModel{0, 8e6}.seconds_on_wire(1448)), 1538e-6);
  EXPECT_DOUBLE_EQ((LinkModel{0, 8e6}.seconds_on_wire(1449)), 1629e-6);
  EXPECT_EQ(LinkModel{1}.seconds_on_wire(1e9), 0);
}

// What is sent to a connection arrives from it, whoever sent it.
struct Switchboard final : Transport {
  std::string_view name() const override { return "fake"; }
  Result<Connection> dial(const std::string& address) override { return address; }
  void close(const Connection& from, bool /*lost*/) override {
    queue.push_back({from, "", "gone"});
  }
  void send(const Connection& from, std::string frame) override {
    queue.push_back({from, std::move(frame)});
  }
  std::optional<Arrival> receive(double seconds) override {
    now += queue.empty() ? seconds : std::min(seconds, silence);
    if (queue.empty()) return std::nullopt;
    Arrival arrival = std::move(queue.front());
    queue.pop_front();
    return arrival;
  }

  std::deque<Arrival> queue;
  double now = 100;
  double silence = 0;  // Before each arrival.
};

class Emulation : public testing::Test {
 protected:
  static constexpr double tick = 1e-4;

  struct Delivery {
    Arrival arrival;
    double after = 0;
  };

  static std::string frame_of(Kind kind, const std::string& payload = "x") {
    return Frame{1, kind, false, payload}.bytes();
  }

  std::unique_ptr<Transport> node(LinkModel link) {
    return emulate_link(real, link, 1, [this] { return real.now; });
  }

  // In the next second.
  std::vector<Delivery> deliveries(Transport& receiver) {
    std::vector<Delivery> all;
    const double start = real.now;
    for (int i = 0; i * tick < 1; ++i) {
      real.now = start + i * tick;
      while (auto arrival = receiver.receive(0)) all.push_back({std::move(*arrival), i * tick});
    }
    return all;
  }

  void expect_times(Transport& receiver, const std::vector<double>& expected) {
    const std::vector<Delivery> all = deliveries(receiver);
    ASSERT_EQ(all.size(), expected.size());
    for (size_t i = 0; i < all.size(); ++i) EXPECT_NEAR(all[i].after, expected[i], 1.5 * tick) << i;
  }

  Switchboard real;
  // Ten full packets, which take 0.1 s at this rate.
  const std::string large = frame_of(Kind::data, std::string(14480 - Frame::header_bytes, 'x'));
  const LinkModel narrow{0.05, 8 * 15380 / 0.1};
};

TEST_F(Emulation, DelaysOnlyPassesAndChangesNoByte) {
  for (const Kind kind : {Kind::data, Kind::run, Kind::chunk, Kind::beat, Kind::reply}) {
    node({0.25})->send("a", frame_of(kind));
    const std::vector<Delivery> all = deliveries(*node({0.25}));
    ASSERT_EQ(all.size(), 1U);
    EXPECT_EQ(all[0].arrival.frame, frame_of(kind));
    EXPECT_NEAR(all[0].after, kind == Kind::data || kind == Kind::run ? 0.25 : 0, 1.5 * tick);
  }
}

TEST_F(Emulation, FramesToDifferentNodesShareTheSendersPort) {
  const auto sender = node(narrow);
  for (const char* to : {"a", "b", "c"}) sender->send(to, large);
  expect_times(*node({}), {0.15, 0.25, 0.35});
  sender->send("a", large);  // An idle port has saved nothing up.
  expect_times(*node(narrow), {0.15});
}

TEST_F(Emulation, FramesFromDifferentNodesShareTheReceiversPort) {
  for (const char* from : {"a", "b", "c"}) node(narrow)->send(from, large);
  expect_times(*node(narrow), {0.15, 0.25, 0.35});
}

TEST_F(Emulation, JitterFillsItsBoundsAndNoMore) {
  const LinkModel link{0.5, 0, 0.2};
  const auto sender = node(link);
  for (int i = 0; i < 100; ++i) sender->send(std::to_string(i), frame_of(Kind::data));
  const std::vector<Delivery> all = deliveries(*node(link));
  ASSERT_EQ(all.size(), 100U);
  EXPECT_NEAR(all.front().after, 0.325, 0.025);
  EXPECT_NEAR(all.back().after, 0.675, 0.025 + tick);
}

TEST_F(Emulation, NothingOvertakesOnItsConnectionNotEvenTheClosure) {
  const LinkModel link{0.5, 0, 0.4};
  const auto sender = node(link);
  const auto nth = [](size_t i) {
    return frame_of(i % 3 == 2 ? Kind::reply : Kind::data, std::to_string(i));
  };
  for (size_t i = 0; i < 20; ++i) sender->send("a", nth(i));
  sender->close("a", true);
  sender->close("b", true);
  const std::vector<Delivery> all = deliveries(*node(link));
  ASSERT_EQ(all.size(), 22U);
  EXPECT_EQ(all.front().arrival.from, "b");
  EXPECT_EQ(all.front().after, 0);
  for (size_t i = 0; i < 20; ++i) EXPECT_EQ(all[i + 1].arrival.frame, nth(i));
  EXPECT_EQ(all.back().arrival.closure, "gone");
}

TEST_F(Emulation, LeavesTheNextRootsHelloForTheNextSession) {
  const auto expect_hello_left_after = [&](size_t arrivals) {
    real.send("a", frame_of(Kind::hello));
    const auto session = node({0.5});
    for (int i = 0; i < 100 && arrivals != 0; ++i, real.now += 0.1) {
      if (session->receive(0)) --arrivals;
    }
    EXPECT_EQ(arrivals, 0U);
    EXPECT_EQ(real.receive(0).value_or(Arrival()).frame, frame_of(Kind::hello));
  };
  real.close("b", true);
  expect_hello_left_after(1);
  node({0.5})->send("a", frame_of(Kind::data));
  real.send("a", frame_of(Kind::bye));
  expect_hello_left_after(2);
}

TEST_F(Emulation, ADamagedStampHoldsNothingUp) {
  for (const double stamp : {std::nan(""), HUGE_VAL, -1.0, 0.0, 1e9}) {
    real.send("a", frame_of(Kind::data) + to_wire(stamp));
    EXPECT_EQ(node({0.5})->receive(0).value_or(Arrival()).frame, frame_of(Kind::data)) << stamp;
  }
}

TEST_F(Emulation, AFrameWithoutAStampOrCutShortArrivesAsABadOne) {
  const std::string frame = frame_of(Kind::data, std::string(8, '\0'));
  for (size_t size = 0; size <= frame.size(); ++size) {
    real.send("a", frame.substr(0, size));
    const std::vector<Delivery> all = deliveries(*node({0.5}));
    ASSERT_EQ(all.size(), 1U) << size;
    EXPECT_FALSE(Frame::parse(all[0].arrival.frame)) << size;
  }
}

TEST_F(Emulation, WaitsNoLongerThanItIsAskedTo) {
  node({1})->send("a", frame_of(Kind::data));
  real.silence = 0.09;
  const double start = real.now;
  EXPECT_FALSE(node({1})->receive(0.1));
  EXPECT_LE(real.now - start, 0.1);
}

}  // namespace
}  // namespace plumb
