#pragma once

#include <functional>
#include <map>
#include <string>

#include "hub/tests/mock_server.h"

namespace plumb {

// The repository acme/tiny, served as the hub does it: small files directly, and weights by a
// signed redirect to another host. Change the fields only between pulls.
class MockHub {
 public:
  MockHub();

  std::map<std::string, std::string> files;
  std::string commit = std::string(40, 'a');
  bool has_api = true;  // Without it, a 404 does not name the commit either.
  size_t page_size = 1000;

  // Sees every reply of both hosts before it is sent.
  std::function<void(const MockRequest&, MockReply&)> tamper = [](const auto&, auto&) {};

  MockServer front;
  MockServer storage;

 private:
  MockReply answer(const MockRequest& request) const;
  MockReply tree(const MockRequest& request) const;
  MockReply resolve(const MockRequest& request, const std::string& path) const;
};

}  // namespace plumb
