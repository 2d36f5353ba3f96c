#pragma once

#include <functional>

#include "runtime/devices/backend.h"
#include "transport/chunk_cache.h"
#include "transport/transport.h"

namespace plumb {

struct WorkerSettings {
  std::optional<uint64_t> threads;  // If absent, the root chooses.
  std::optional<uint64_t> memory_limit;
  ChunkCache* cache = nullptr;
  std::function<void(const std::string& line)> log = [](const std::string&) {};
  DeviceRequest devices = {};
};

// Serves one root after another, until a signal comes or the transport is finished. Nothing that a
// root or an unknown peer does ends it.
Status serve_roots(Transport& transport, const WorkerSettings& settings);

}  // namespace plumb
