#include "runtime/weights.h"

#include <algorithm>
#include <utility>

namespace plumb {
namespace {

TensorKey bias_of(const TensorKey& key) { return {key.layer, key.role, Part::bias, key.expert}; }

// Without the biases, which go with their matrices. A layer's experts follow each other role by
// role, as in a file, and as a GPU needs them to multiply them together.
std::vector<TensorSpec> held_specs(const Model& model, const Share& share) {
  std::vector<TensorSpec> specs = tensor_specs(model.config);
  std::erase_if(specs, [&](const TensorSpec& spec) {
    return !share.holds(spec) || spec.kind == TensorKind::bias || model.find(spec.key) == nullptr;
  });
  std::ranges::sort(specs, {}, &TensorSpec::key);
  return specs;
}

std::unique_ptr<Matrix>& place_of_matrix(LayerWeights& weights, const TensorKey& key) {
  const auto expert = [&]() -> Expert& {
    if (weights.experts.size() <= key.expert) weights.experts.resize(key.expert + 1);
    return weights.experts[key.expert];
  };
  switch (key.role) {
    case Role::expert_gate: return expert().gate;
    case Role::expert_up: return expert().up;
    case Role::expert_down: return expert().down;
    default: return weights.matrices[key.role];
  }
}

// The matrices of the layer with which `specs` begin.
std::vector<MatrixRows> matrices_of_layer(const Model& model, const Share& share,
                                          std::span<const TensorSpec> specs) {
  std::vector<MatrixRows> matrices;
  for (const TensorSpec& spec : specs) {
    if (spec.key.layer != specs.front().key.layer) break;
    if (spec.is_matrix()) matrices.push_back({*model.find(spec.key), share.rows_of(spec.split)});
  }
  return matrices;
}

// Heads and channels become columns, as they are in the activations.
Result<std::unique_ptr<Buffer>> load_table(const Tensor& tensor, TensorKind kind, Device& device) {
  const std::vector<float> stored = TRY(tensor.read_floats());
  const uint64_t rows = kind == TensorKind::filter ? tensor.columns : 1;
  const uint64_t columns = stored.size() / rows;
  std::vector<float> values(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) values[i % rows * columns + i / rows] = stored[i];
  auto buffer = TRY(device.make_buffer(rows, columns));
  device.write(*buffer, {0, rows}, {0, columns}, values);
  return buffer;
}

}  // namespace

std::vector<HeldRows> held_rows(const Model& model, const Share& share) {
  std::vector<HeldRows> held;
  for (const TensorSpec& spec : held_specs(model, share)) {
    for (const TensorKey& key : {bias_of(spec.key), spec.key}) {
      if (const Tensor* tensor = model.find(key))
        held.push_back({key, tensor, share.rows_of(spec.split)});
    }
  }
  return held;
}

Result<Weights> load_weights(const Model& model, const Share& share, Device& device,
                             const Progress& progress) {
  const std::vector<TensorSpec> specs = held_specs(model, share);
  uint64_t total = 0;
  for (const HeldRows& each : held_rows(model, share)) total += each.bytes();

  Weights weights;
  weights.layers.resize(model.config.layers.size());
  uint64_t done = 0;
  std::optional<uint64_t> announced_layer;
  for (const TensorSpec& spec : specs) {
    progress("loading", done, total);
    if (spec.in_layer && std::exchange(announced_layer, spec.key.layer) != spec.key.layer) {
      const std::span rest(&spec, specs.data() + specs.size());
      TRY(device.expect_matrices(matrices_of_layer(model, share, rest)));
    }
    LayerWeights& owner = spec.in_layer ? weights.layers[spec.key.layer] : weights.outer;
    const Tensor& tensor = *model.find(spec.key);
    const Range rows = share.rows_of(spec.split);
    if (spec.is_matrix()) {
      place_of_matrix(owner, spec.key) =
          TRY(device.load_matrix(tensor, model.find(bias_of(spec.key)), rows));
    } else {
      owner.tables[spec.key.role] = TRY(load_table(tensor, spec.kind, device));
    }
    done += rows.size() * tensor.row_bytes();
  }
  progress("loading", total, total);
  return weights;
}

}  // namespace plumb
