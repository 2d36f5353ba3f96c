#pragma once

#include <zmq.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

// Owns a ZeroMQ socket. No call waits.
class ZmqSocket {
 public:
  ZmqSocket() = default;
  ZmqSocket(void* context, int type) : handle_(zmq_socket(context, type)) { set(ZMQ_LINGER, 0); }

  explicit operator bool() const { return handle_ != nullptr; }
  void* get() const { return handle_.get(); }

  template <class Value>
  bool set(int option, const Value& value) {
    return zmq_setsockopt(get(), option, &value, sizeof(value)) == 0;
  }

  bool send(std::string_view part, bool more = false) {
    int result = 0;
    do {
      result = zmq_send(get(), part.data(), part.size(), ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0));
    } while (result < 0 && zmq_errno() == EINTR);
    return result >= 0;
  }

  // The first parts of the next message; empty if there is none.
  std::vector<std::string> receive() {
    constexpr size_t most_parts = 8;
    std::vector<std::string> parts;
    for (bool more = true; more;) {
      zmq_msg_t part;
      zmq_msg_init(&part);
      const std::unique_ptr<zmq_msg_t, int (*)(zmq_msg_t*)> closer(&part, zmq_msg_close);
      if (zmq_msg_recv(&part, get(), ZMQ_DONTWAIT) < 0) {
        if (zmq_errno() == EINTR) continue;
        break;
      }
      more = zmq_msg_more(&part) != 0;
      if (parts.size() == most_parts) continue;
      parts.emplace_back(static_cast<const char*>(zmq_msg_data(&part)), zmq_msg_size(&part));
    }
    return parts;
  }

 private:
  struct Closer {
    void operator()(void* socket) const { zmq_close(socket); }
  };

  std::unique_ptr<void, Closer> handle_;
};

}  // namespace plumb
