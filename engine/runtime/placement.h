#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "compute/cpu/kernel_sets.h"
#include "compute/device.h"
#include "model/model.h"

namespace plumb {

enum class Split : uint8_t { rows, layers };
std::string_view split_name(Split split);

// What the user asked for. What is given is obeyed or refused; what is absent is chosen.
struct PlacementRequest {
  std::optional<uint64_t> threads;
  std::optional<uint64_t> batch;
  std::optional<uint64_t> context;
  Precision precision = Precision::fast;
  std::optional<CacheType> cache_type;
  std::string isa = "auto";
  std::optional<uint64_t> memory_limit;
  std::vector<double> shares = {1};  // Proportions of the rows, for shards in this process.
  Split split = Split::rows;         // Between nodes, so with one it changes nothing.
};

// The positions that a job needs, and the more that it could use.
struct JobSize {
  uint64_t required = 0;
  uint64_t optional = 0;
};

struct Placement {
  uint64_t threads = 0;  // Of each shard.
  uint64_t batch = 0;
  uint64_t context = 0;
  Precision precision = Precision::fast;
  CacheType cache_type = CacheType::f16;
  cpu::Isa isa;
  std::vector<double> shares;
  Split split = Split::rows;

  uint64_t tokens_per_pass() const { return std::min(batch, context); }
};

// Refuses, before anything is allocated, a job that fits neither the context nor the memory.
Result<Placement> choose_placement(const Model& model, const PlacementRequest& request, JobSize job,
                                   Findings& warnings);

uint64_t cache_bytes(const Shape& shape, const Placement& placement);

Json to_json(const Placement& placement);

}  // namespace plumb
