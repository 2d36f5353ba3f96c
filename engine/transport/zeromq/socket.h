#pragma once

#include <zmq.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

namespace plumb {

// The memory that messages hold while they wait in ZeroMQ's queues.
using UnsentBytes = std::shared_ptr<std::atomic<size_t>>;

class ZmqMessage {
 public:
  ZmqMessage() { zmq_msg_init(&message_); }

  // Takes `bytes` without a copy. They count in both counters until ZeroMQ lets go of them.
  ZmqMessage(std::string bytes, const UnsentBytes& own, const UnsentBytes& total);

  ZmqMessage(const ZmqMessage&) = delete;
  ZmqMessage& operator=(const ZmqMessage&) = delete;
  ~ZmqMessage() { zmq_msg_close(&message_); }

  zmq_msg_t* get() { return &message_; }
  std::string_view bytes() {
    return {static_cast<const char*>(zmq_msg_data(&message_)), zmq_msg_size(&message_)};
  }

 private:
  zmq_msg_t message_{};
};

// Owns a ZeroMQ socket. No call waits.
class ZmqSocket {
 public:
  ZmqSocket() = default;
  ZmqSocket(void* context, int type) : handle_(zmq_socket(context, type)) { set(ZMQ_LINGER, 0); }

  explicit operator bool() const { return handle_ != nullptr; }
  void* get() const { return handle_.get(); }

  bool set(int option, int value) {
    return zmq_setsockopt(get(), option, &value, sizeof(value)) == 0;
  }

  // A STREAM socket's messages have two parts: the connection's id, and bytes. Sending zero bytes
  // closes the connection, and receiving zero bytes means that it opened or closed.
  bool send(std::string_view route, ZmqMessage& bytes);
  bool receive(ZmqMessage& route, ZmqMessage& bytes);

 private:
  struct Closer {
    void operator()(void* socket) const { zmq_close(socket); }
  };

  std::unique_ptr<void, Closer> handle_;
};

}  // namespace plumb
