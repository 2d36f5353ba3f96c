#include "platform/delay_line.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "base/random.h"
#include "conformance/test_support/expect.h"
#include "platform/linux/descriptor.h"
#include "platform/loopback.h"
#include "platform/process.h"
#include "platform/service.h"

namespace plumb {
namespace {

// `join` is bind or connect. No call on the socket waits for ever.
Descriptor socket_at(uint16_t port, decltype(::connect) join) {
  Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
  const timeval deadline{.tv_sec = 30};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    ::setsockopt(socket.get(), SOL_SOCKET, option, &deadline, sizeof(deadline));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(join(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
  return socket;
}

void send_and_end(const Descriptor& socket, const std::string& bytes) {
  EXPECT_EQ(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  ::shutdown(socket.get(), SHUT_WR);
}

std::string read_to_end(const Descriptor& socket) {
  std::string all;
  char room[4096];
  ssize_t count = 0;
  while ((count = ::recv(socket.get(), room, sizeof(room), 0)) > 0) all.append(room, count);
  EXPECT_EQ(count, 0);
  return all;
}

TEST(DelayLine, DeliversEverythingInOrderAndNotBeforeItIsDue) {
  const uint16_t port = must(free_loopback_port());
  const Descriptor listener = socket_at(port, ::bind);
  ASSERT_EQ(::listen(listener.get(), 1), 0);
  std::atomic<size_t> asked = 0;
  std::atomic<double> answer_due = 0;
  const auto line = must(open_delay_line(port, [&](DelayLine::Direction direction, size_t bytes) {
    if (direction == DelayLine::Direction::to_client) return answer_due = monotonic_seconds() + 0.1;
    return monotonic_seconds() + 0.01 * random_fraction(1, asked += bytes);
  }));

  std::string question;
  for (size_t i = 0; question.size() < (6U << 20); ++i) question += std::to_string(i);
  std::jthread server([&] {
    const Descriptor accepted(::accept(listener.get(), nullptr, nullptr));
    EXPECT_TRUE(read_to_end(accepted) == question);
    send_and_end(accepted, "answer");
  });
  const Descriptor client = socket_at(line->port(), ::connect);
  send_and_end(client, question);
  EXPECT_EQ(read_to_end(client), "answer");
  EXPECT_GE(monotonic_seconds(), answer_due);
  EXPECT_EQ(asked, question.size());
}

TEST(DelayLine, HangsUpIfNothingListensBehindIt) {
  const uint16_t port = must(free_loopback_port());
  const Descriptor reserved = socket_at(port, ::bind);
  const auto line = must(open_delay_line(port, [](auto...) { return 0.0; }));
  EXPECT_FALSE(listens_on_loopback(port));
  EXPECT_TRUE(listens_on_loopback(line->port()));
  EXPECT_EQ(read_to_end(socket_at(line->port(), ::connect)), "");
}

}  // namespace
}  // namespace plumb
