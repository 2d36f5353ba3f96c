#include "transport/zeromq/socket.h"

#include <new>

namespace plumb {
namespace {

struct UnsentMessage {
  std::string bytes;
  UnsentBytes own;
  UnsentBytes total;
  std::atomic<size_t> cost = 0;  // Atomic, since TSan cannot see that ZeroMQ's queues synchronize.
};

// Usually on ZeroMQ's thread.
void release_unsent(void* /*data*/, void* erased) {
  const std::unique_ptr<UnsentMessage> message(static_cast<UnsentMessage*>(erased));
  const size_t cost = message->cost;
  *message->own -= cost;
  *message->total -= cost;
}

template <class Call>
bool despite_signals(const Call& call) {
  while (call() < 0) {
    if (zmq_errno() != EINTR) return false;
  }
  return true;
}

}  // namespace

ZmqMessage::ZmqMessage(std::string bytes, const UnsentBytes& own, const UnsentBytes& total) {
  constexpr size_t bookkeeping_bytes = 256;
  const size_t cost = bytes.size() + bookkeeping_bytes;
  auto* held = new UnsentMessage{std::move(bytes), own, total};
  *own += cost;
  *total += cost;
  const int error =
      zmq_msg_init_data(&message_, held->bytes.data(), held->bytes.size(), release_unsent, held);
  held->cost = cost;
  if (error == 0) return;
  release_unsent(nullptr, held);
  throw std::bad_alloc();
}

bool ZmqSocket::send(std::string_view route, ZmqMessage& bytes) {
  return despite_signals([&] {
           return zmq_send(get(), route.data(), route.size(), ZMQ_DONTWAIT | ZMQ_SNDMORE);
         }) &&
         despite_signals([&] { return zmq_msg_send(bytes.get(), get(), ZMQ_DONTWAIT); });
}

bool ZmqSocket::receive(ZmqMessage& route, ZmqMessage& bytes) {
  return despite_signals([&] { return zmq_msg_recv(route.get(), get(), ZMQ_DONTWAIT); }) &&
         despite_signals([&] { return zmq_msg_recv(bytes.get(), get(), ZMQ_DONTWAIT); });
}

}  // namespace plumb
