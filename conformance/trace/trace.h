#pragma once

#include <map>
#include <set>

#include "conformance/replay/arithmetic.h"
#include "formats/stored_tensor.h"

// Named activations in a safetensors file. docs/traces.md describes it.
namespace plumb {

struct TracePoint {
  TapPoint point = TapPoint::embedding;
  uint64_t layer = 0;

  static std::optional<TracePoint> named(std::string_view name);
  std::string name() const;  // Such as "layers.3.q_rope".
  std::string_view op() const;
  bool operator<(const TracePoint& other) const;  // In the order of a pass.
  bool operator==(const TracePoint& other) const = default;
};

// For each activation that weights go into, the coarsest type that those were rounded to.
using WeightTypes = std::map<TracePoint, const TensorType*>;

struct TraceMaker {
  std::string name;
  Arithmetic arithmetic;
  std::string bits;  // Traces that agree in this and in `weights` agree in every bit. May be empty.
  WeightTypes weights;                     // Empty if it does not say.
  std::set<uint64_t> indexed_layers = {};  // Where an indexer chooses what attention sees.
};

constexpr std::string_view own_maker_name = "plumbline";

// Describes Plumbline, with this placement, as the maker of a trace.
Result<TraceMaker> own_maker(const Model& model, const Placement& placement);

// `replay` takes all of `ids` in one batch. Returns the number of activations.
Result<size_t> write_trace(const std::string& path, Replay& replay, std::span<const TokenId> ids,
                           const TraceMaker& maker, const Variation& variation = {});

struct Trace {
  static Result<Trace> read(const SourcePtr& source);

  std::string file;
  TraceMaker maker;
  std::vector<TokenId> tokens;
  std::map<TracePoint, StoredTensor> tensors;  // Each has a row of floats for each token.
};

Result<std::vector<float>> traced_row(const StoredTensor& tensor, uint64_t position);

}  // namespace plumb
