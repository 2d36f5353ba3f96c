#pragma once

#include "cluster/model_outline.h"
#include "cluster/planner/planner.h"
#include "runtime/forward.h"
#include "transport/link_model.h"
#include "transport/wire.h"

// The protocol. The root sends these commands in this order; the columns are kind, payload, reply:
//
//   hello           Hello              NodeFacts for each of its devices (or `busy`)
//   link            vector<Dial>       nothing
//   prepare_probe   ProbeOrder         nothing
//   measure_speed   nothing            NodeSpeed for each device, and for the host if ordered
//   measure_links   largest bytes      LinkReport
//   assign          Assignment         nothing, after an `ask` for each `chunk` that it wants
//   run             vector<Batch>      PassRecord, after the `data` of the pass
//   measure_memory  nothing            peak bytes
//
// A worker that cannot go on says `failed`, and the root ends every job with `bye`.
namespace plumb {

struct Nothing {};

struct Hello {
  std::string build;
  uint64_t rank = 0;
  std::vector<std::string> names;
  double timeout = 0;
  std::optional<LinkModel> link = {};
};

struct Dial {
  uint64_t rank = 0;
  std::string address;
};

struct ProbeOrder {
  uint64_t threads = 0;
  std::string isa;
  Precision precision = Precision::fast;
  uint32_t type = 0;
  uint64_t columns = 0;
  uint64_t rows = 0;           // The most in one matrix.
  uint64_t bytes = 0;          // Of all matrices together.
  uint64_t stretch_bytes = 0;  // Weights that a node reads between two exchanges.
  bool with_host = false;      // Also time the CPU, for the experts of a GPU.
};

struct ShardSite {
  uint64_t node = 0;    // Its rank in the mesh.
  uint64_t device = 0;  // Among that node's.

  auto operator<=>(const ShardSite& other) const = default;
};

struct Assignment {
  ModelOutline model;
  Split split = Split::rows;
  std::vector<ShardSite> sites;  // Of every shard; the nodes ascend from the root.
  std::vector<double> proportions;
  PassSettings settings;
  uint64_t threads = 0;
  std::string isa;
  Replication replication = Replication::none;

  std::vector<size_t> nodes() const;  // Of every shard.
};

struct Ask {
  uint64_t chunk = 0;
  bool only_key = false;
};

void fields(auto& /*io*/, Nothing& /*m*/) {}
void fields(auto& io, Hello& m) { io(m.build, m.rank, m.names, m.timeout, m.link); }
void fields(auto& io, Dial& m) { io(m.rank, m.address); }
void fields(auto& io, Link& m) { io(m.seconds, m.bytes_per_second); }
void fields(auto& io, NodeFacts& m) {
  io(m.host, m.cpu, m.affinity, m.cores, m.threads, m.memory_limit, m.available_bytes,
     m.resident_bytes, m.caches);
  io(m.device, m.gpu, m.gpu_bytes, m.owns_gpu_bytes, m.has_own_memory);
  io(m.name, m.to_host, m.owns_host_bytes, m.spare);
}
void fields(auto& io, ProbeOrder& m) {
  io(m.threads, m.isa, m.precision, m.type, m.columns, m.rows, m.bytes, m.stretch_bytes,
     m.with_host);
}
void fields(auto& io, NodeSpeed& m) { io(m.bytes_per_second, m.products_per_second); }
void fields(auto& io, LinkReport& m) { io(m.links, m.all_at_once_seconds); }
void fields(auto& io, PlanOutline& m) { io(m.split, m.members, m.proportions, m.replication); }
void fields(auto& io, PassSettings& m) {
  io(m.batch, m.context, m.cache_type, m.precision, m.sequences, m.snapshots, m.kept_windows,
     m.cpu_moe, m.only_cpus);
}
void fields(auto& io, ShardSite& m) { io(m.node, m.device); }
void fields(auto& io, Assignment& m) {
  io(m.model, m.split, m.sites, m.proportions, m.settings, m.threads, m.isa, m.replication);
}
void fields(auto& io, Ask& m) { io(m.chunk, m.only_key); }
void fields(auto& io, CachedRun& m) { io(m.tokens.begin, m.tokens.end, m.table); }
void fields(auto& io, PageCopy& m) { io(m.from, m.to); }
void fields(auto& io, PagedAccess& m) { io(m.copies, m.tables.pages, m.tables.runs); }
void fields(auto& io, StateRun& m) { io(m.tokens.begin, m.tokens.end, m.from, m.to); }
void fields(auto& io, GivenRun& m) {
  io(m.tokens.begin, m.tokens.end, m.deep_layers, m.sight, m.vectors);
}
void fields(auto& io, Batch& m) {
  io(m.ids, m.positions, m.wanted, m.given, m.rope_positions, m.watched, m.full, m.sliding,
     m.recurrent);
}
void fields(auto& io, PassRecord& m) {
  io(m.stretches, m.traffic.sent_bytes, m.traffic.received_bytes, m.starved);
}

// Range checks on decoded messages, which are untrusted.
bool is_sound(const Hello& hello);
bool is_sound(const std::vector<NodeFacts>& devices);
bool is_sound(const ProbeOrder& order);
bool is_sound(const NodeSpeed& speed);
bool is_sound(const LinkReport& report, size_t rank, size_t nodes);
// Except its model. It is for the node `rank`, which has `devices`.
bool is_sound(const Assignment& assignment, size_t rank, size_t nodes, size_t devices);
bool is_sound(std::span<const Batch> batches, const PassSettings& settings,
              const ModelConfig& config, const StateCapacity& capacity);
bool is_sound(const PassRecord& record);

}  // namespace plumb
