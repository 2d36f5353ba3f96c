// Our ZMTP and CurveZMQ, against libzmq's and against damage.
#include "transport/zeromq/zmtp.h"

#include <zmq.h>

#include "conformance/test_support/expect.h"
#include "platform/process.h"
#include "transport/frame.h"
#include "transport/transports.h"

namespace plumb {
namespace {

const ClusterKey our_secret = {1, 2, 3};
const ClusterKey other_secret = {9, 8, 7};

class LibzmqSocket {
 public:
  explicit LibzmqSocket(int type) : socket_(zmq_socket(context_, type)) { set(ZMQ_LINGER, 0); }
  ~LibzmqSocket() {
    zmq_close(socket_);
    zmq_ctx_term(context_);
  }

  template <class Value>
  void set(int option, const Value& value) {
    ASSERT_EQ(zmq_setsockopt(socket_, option, &value, sizeof(value)), 0);
  }

  void connect(const Address& address, const std::optional<ClusterKey>& own_secret) {
    if (own_secret) {
      set(ZMQ_CURVE_SERVERKEY, must(CurveKeyPair::of(our_secret)).public_key);
      set(ZMQ_CURVE_PUBLICKEY, must(CurveKeyPair::of(our_secret)).public_key);
      set(ZMQ_CURVE_SECRETKEY, *own_secret);
    }
    ASSERT_EQ(zmq_connect(socket_, ("tcp://" + address.text()).c_str()), 0);
  }

  std::string bind() {
    zmq_bind(socket_, "tcp://127.0.0.1:*");
    char endpoint[100] = {};
    size_t size = sizeof(endpoint);
    zmq_getsockopt(socket_, ZMQ_LAST_ENDPOINT, endpoint, &size);
    return std::string(endpoint).substr(6);
  }

  void send(const std::string& part, int flags = 0) {
    zmq_send(socket_, part.data(), part.size(), flags | ZMQ_DONTWAIT);
  }

  // `ours` runs meanwhile.
  std::string receive(Transport& ours) {
    std::string part(1 << 17, '\0');
    for (const double deadline = monotonic_seconds() + 60; monotonic_seconds() < deadline;) {
      const int size = zmq_recv(socket_, part.data(), part.size(), ZMQ_DONTWAIT);
      if (size >= 0) return part.substr(0, size);
      EXPECT_FALSE(ours.receive(0.002));
    }
    throw std::runtime_error("nothing came to libzmq");
  }

 private:
  void* context_ = zmq_ctx_new();
  void* socket_;
};

Arrival next_arrival(Transport& transport) {
  for (const double deadline = monotonic_seconds() + 60; monotonic_seconds() < deadline;) {
    if (std::optional<Arrival> arrival = transport.receive(0.1)) return std::move(*arrival);
  }
  throw std::runtime_error("nothing came to the transport");
}

const size_t frame_sizes[] = {1, 222, 223, 255, 256, Frame::header_bytes + Frame::most_payload};

class Zmtp : public testing::TestWithParam<bool> {
 protected:
  std::optional<ClusterKey> key = GetParam() ? std::optional(our_secret) : std::nullopt;
  Address address{"127.0.0.1", 0};
};

TEST_P(Zmtp, ServesLibzmqsDealer) {
  const auto ours = must(zeromq_listener(address, key));
  LibzmqSocket theirs(ZMQ_DEALER);
  theirs.connect(address, key);
  for (const size_t size : frame_sizes) {
    theirs.send(std::string(size, 'a'));
    const Arrival arrival = next_arrival(*ours);
    EXPECT_TRUE(arrival.frame == std::string(size, 'a')) << size;
    ours->keep(arrival.from, 1 << 20);
    ours->send(arrival.from, std::string(size, 'b'));
    EXPECT_TRUE(theirs.receive(*ours) == std::string(size, 'b')) << size;
  }
}

TEST_P(Zmtp, DialsLibzmqsRouterAndKeepsNoPartsOfAMessage) {
  LibzmqSocket theirs(ZMQ_ROUTER);
  if (key) {
    theirs.set(ZMQ_CURVE_SERVER, 1);
    theirs.set(ZMQ_CURVE_SECRETKEY, *key);
  }
  const auto ours = must(zeromq_dialer(key));
  const Connection connection = must(ours->dial(theirs.bind()));
  for (const size_t size : frame_sizes) {
    ours->send(connection, std::string(size, 'a'));
    const std::string route = theirs.receive(*ours);
    EXPECT_TRUE(theirs.receive(*ours) == std::string(size, 'a')) << size;
    for (const std::string& part : {route, std::string("first"), std::string("second")}) {
      theirs.send(part, ZMQ_SNDMORE);
    }
    theirs.send("last");
    theirs.send(route, ZMQ_SNDMORE);
    theirs.send(std::string(size, 'b'));
    EXPECT_EQ(next_arrival(*ours).frame, "");
    EXPECT_TRUE(next_arrival(*ours).frame == std::string(size, 'b')) << size;
  }
}

TEST_P(Zmtp, DropsAPeerThatDoesNotRead) {
  const auto ours = must(zeromq_listener(address, key));
  LibzmqSocket theirs(ZMQ_DEALER);
  theirs.set(ZMQ_RCVHWM, 1);
  theirs.connect(address, key);
  theirs.send("hello");
  const Connection connection = next_arrival(*ours).from;
  ours->keep(connection, 1 << 20);
  for (int i = 0; i < 1024; ++i) ours->send(connection, std::string(Frame::most_payload, 'b'));
  EXPECT_EQ(next_arrival(*ours).closure, "it does not read what is sent to it");
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutAKey, Zmtp, testing::Bool());

// A client and a server that hand each other bytes one at a time.
struct SessionPair {
  explicit SessionPair(const CurveKeyPair& clients = must(CurveKeyPair::of(our_secret)))
      : client(false, clients) {}

  std::string deliver(ZmtpSession& to, std::string_view bytes) {
    std::string answer;
    for (char byte : bytes) {
      if (carried++ == damaged_at) byte ^= 0x10;
      if (faulted) break;
      const ZmtpSession::Received received = to.receive({&byte, 1});
      faulted = received.fault != ZmtpSession::Fault::none;
      answer += received.answer;
      frames.insert(frames.end(), received.frames.begin(), received.frames.end());
    }
    return answer;
  }

  bool shake_hands() {
    for (std::string bytes = client.greeting(); !bytes.empty();) {
      bytes = deliver(client, deliver(server, bytes));
    }
    return client.stage() == ZmtpSession::Stage::open;
  }

  ZmtpSession client;
  ZmtpSession server{true, must(CurveKeyPair::of(our_secret))};
  size_t carried = 0;
  size_t damaged_at = SIZE_MAX;
  bool faulted = false;
  std::vector<std::string> frames;
};

TEST(CurveZmq, ThePublicKeyAloneLetsNobodyIn) {
  CurveKeyPair forged = must(CurveKeyPair::of(our_secret));
  forged.secret_key = other_secret;
  for (const CurveKeyPair& key : {forged, must(CurveKeyPair::of(other_secret))}) {
    SessionPair pair(key);
    EXPECT_FALSE(pair.shake_hands());
    EXPECT_EQ(pair.server.stage(), ZmtpSession::Stage::handshake);
  }
}

TEST(CurveZmq, AMessageCannotBeReplayedReflectedOrMoved) {
  SessionPair pairs[3];
  for (SessionPair& pair : pairs) ASSERT_TRUE(pair.shake_hands());
  const std::string message = pairs[0].client.encode("once");
  pairs[0].deliver(pairs[0].server, message + message);
  EXPECT_EQ(pairs[0].frames, std::vector<std::string>{"once"});
  pairs[1].deliver(pairs[1].server, message);
  pairs[2].server.encode("");  // So that its nonce is new to the server.
  pairs[2].deliver(pairs[2].server, pairs[2].server.encode("back"));
  for (const SessionPair& pair : pairs) EXPECT_TRUE(pair.faulted);
}

TEST(CurveZmq, NoDamageChangesAMessage) {
  size_t unnoticed = 0;
  for (size_t at = 0;; ++at) {
    SessionPair pair;
    pair.damaged_at = at;
    if (pair.shake_hands()) pair.deliver(pair.server, pair.client.encode("weights"));
    if (pair.carried <= at) break;
    for (const std::string& frame : pair.frames) EXPECT_EQ(frame, "weights") << at;
    unnoticed += pair.frames.size();
  }
  // In each greeting, padding, versions, role and filler; HELLO's padding; five frames' flags.
  EXPECT_EQ(unnoticed, 2U * (8 + 2 + 1 + 31) + 72 + 5);
}

}  // namespace
}  // namespace plumb
