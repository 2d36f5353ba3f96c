#include "runtime/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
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

// One range for each matrix that a share loads of it.
std::vector<Range> matrix_rows(const TensorSpec& spec, const Share& share) {
  if (!spec.is_per_head) return {share.of(spec.key.role).rows_of(spec.split)};
  std::vector<Range> all;
  const Range heads = share.of(spec.key.role).heads_of(spec.split);
  for (uint64_t head = heads.begin; head < heads.end; ++head)
    all.push_back(Range{head, head + 1}.scaled(spec.split.head_rows));
  return all;
}

struct WeightDevices {
  Device& main;
  Device* experts;

  Device& of(Role role) const {
    return experts != nullptr && is_of_routed_experts(role) ? *experts : main;
  }
};

// Tells each device its matrices of the layer with which `specs` begin.
Status announce_layer(const Model& model, const Share& share, std::span<const TensorSpec> specs,
                      const WeightDevices& devices) {
  for (Device* device : {&devices.main, devices.experts}) {
    if (device == nullptr) continue;
    std::vector<MatrixRows> matrices;
    for (const TensorSpec& spec : specs) {
      if (spec.key.layer != specs.front().key.layer) break;
      if (!spec.in_layer || !spec.is_matrix() || &devices.of(spec.key.role) != device) continue;
      for (const Range rows : matrix_rows(spec, share))
        matrices.push_back({*model.find(spec.key), rows});
    }
    TRY(device->expect_matrices(matrices));
  }
  return {};
}

// Heads and channels become columns, as they are in the activations. A dilated filter gets rows of
// zeros between its taps.
Result<std::unique_ptr<Buffer>> make_table(std::span<const float> stored, uint64_t taps,
                                           Device& device, uint64_t dilation = 1) {
  const uint64_t columns = stored.size() / taps;
  const uint64_t rows = (taps - 1) * dilation + 1;
  std::vector<float> values(rows * columns);
  for (size_t i = 0; i < stored.size(); ++i)
    values[i % taps * dilation * columns + i / taps] = stored[i];
  auto buffer = TRY(device.make_buffer(rows, columns));
  device.write(*buffer, {0, rows}, {0, columns}, values);
  return buffer;
}

// It is read once, since a worker's tensors are streamed.
Status load_table(const Model& model, const TensorSpec& spec, const WeightDevices& devices,
                  LayerWeights& owner) {
  Device& device = devices.of(spec.key.role);
  if (const Tensor* bias = model.find(bias_of(spec.key)))
    owner.table_biases[spec.key.role] = TRY(make_table(TRY(bias->read_floats()), 1, device));
  const Tensor& tensor = *model.find(spec.key);
  const std::vector<float> stored = TRY(tensor.read_floats());
  const uint64_t rows = spec.kind == TensorKind::filter ? tensor.columns : 1;
  owner.tables[spec.key.role] = TRY(make_table(stored, rows, device, spec.dilation));
  if (devices.experts != nullptr && spec.key.role == Role::ffn_norm)
    owner.expert_norm = TRY(make_table(stored, rows, *devices.experts));
  return {};
}

Result<std::vector<uint32_t>> load_expert_ids(const Tensor& tensor, uint64_t experts) {
  const std::vector<float> stored = TRY(tensor.read_floats());
  const auto is_an_expert = [&](float id) {
    return id >= 0 && id < static_cast<float>(experts) && id == std::floor(id);
  };
  const auto wrong = std::ranges::find_if_not(stored, is_an_expert);
  if (wrong == stored.end()) return std::vector<uint32_t>(stored.begin(), stored.end());
  return failure(
      Code::bad_metadata,
      fmt::format("{} names an expert that the model does not have", tensor.name),
      {{"file", tensor.source->name()},
       {"tensor", tensor.name},
       {"token", static_cast<uint64_t>(wrong - stored.begin()) / tensor.columns},
       {"experts", experts}},
      "download the model again; if experts were pruned, the table has to be mapped too");
}

}  // namespace

std::vector<HeldRows> held_rows(const Model& model, const Share& share) {
  std::vector<HeldRows> held;
  for (const TensorSpec& spec : held_specs(model, share)) {
    for (const TensorKey& key : {bias_of(spec.key), spec.key}) {
      if (const Tensor* tensor = model.find(key))
        held.push_back({key, tensor, share.of(spec.key.role).rows_of(spec.split)});
    }
  }
  return held;
}

Result<Weights> load_weights(const Model& model, const Share& share, Device& device,
                             Device* expert_device, const Progress& progress) {
  const WeightDevices devices{device, expert_device};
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
      TRY(announce_layer(model, share, rest, devices));
    }
    LayerWeights& owner = spec.in_layer ? weights.layers[spec.key.layer] : weights.outer;
    const Tensor& tensor = *model.find(spec.key);
    const Range rows = share.of(spec.key.role).rows_of(spec.split);
    if (spec.is_per_head) {
      std::vector<std::unique_ptr<Matrix>>& heads = owner.head_matrices[spec.key.role];
      for (const Range of_a_head : matrix_rows(spec, share))
        heads.push_back(TRY(device.load_matrix(tensor, nullptr, of_a_head)));
    } else if (spec.is_matrix()) {
      place_of_matrix(owner, spec.key) =
          TRY(devices.of(spec.key.role).load_matrix(tensor, model.find(bias_of(spec.key)), rows));
    } else if (spec.kind == TensorKind::ids) {
      const MoeConfig& mixture = *model.config.layers[spec.key.layer].block<MoeConfig>();
      owner.expert_ids = TRY(load_expert_ids(tensor, mixture.experts.count));
    } else {
      TRY(load_table(model, spec, devices, owner));
    }
    done += rows.size() * tensor.row_bytes();
  }
  progress("loading", total, total);
  return weights;
}

}  // namespace plumb
