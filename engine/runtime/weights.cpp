#include "runtime/weights.h"

namespace plumb {
namespace {

std::unique_ptr<Buffer>* place_of_norm(Weights& weights, const TensorKey& key) {
  LayerWeights& layer = weights.layers[key.layer];
  switch (key.role) {
    case Role::output_norm: return &weights.output_norm;
    case Role::attention_norm: return &layer.attention_norm;
    case Role::query_norm: return &layer.query_norm;
    case Role::key_norm: return &layer.key_norm;
    case Role::post_attention_norm: return &layer.post_attention_norm;
    case Role::ffn_norm: return &layer.ffn_norm;
    case Role::post_ffn_norm: return &layer.post_ffn_norm;
    default: return nullptr;
  }
}

std::unique_ptr<Matrix>& place_of_matrix(Weights& weights, const TensorKey& key) {
  LayerWeights& layer = weights.layers[key.layer];
  switch (key.role) {
    case Role::embedding: return weights.embedding;
    case Role::output: return weights.untied_output;
    case Role::query: return layer.query;
    case Role::key: return layer.key;
    case Role::value: return layer.value;
    case Role::attention_output: return layer.attention_output;
    case Role::gate: return layer.gate;
    case Role::up: return layer.up;
    case Role::down: return layer.down;
    case Role::router: return layer.router;
    case Role::expert_gate: return layer.experts[key.expert].gate;
    case Role::expert_up: return layer.experts[key.expert].up;
    default: return layer.experts[key.expert].down;
  }
}

Result<std::unique_ptr<Buffer>> load_norm(const Tensor& tensor, Device& device) {
  const std::vector<float> values = TRY(tensor.read_floats());
  auto buffer = TRY(device.make_buffer(1, values.size()));
  device.write(*buffer, {0, 1}, {0, values.size()}, values);
  return buffer;
}

TensorKey bias_of(const TensorKey& key) { return {key.layer, key.role, Part::bias, key.expert}; }

}  // namespace

std::vector<HeldRows> held_rows(const Model& model, const Share& share) {
  std::vector<HeldRows> held;
  for (const auto& [key, tensor] : model.tensors) {
    const bool is_held =
        key.role >= Role::attention_norm ? share.layers.contains(key.layer) : share.embeds;
    if (!is_held || key.part == Part::bias) continue;
    const Range rows = share.rows_of(key.role, model.config);
    if (const Tensor* bias = model.find(bias_of(key))) held.push_back({bias_of(key), bias, rows});
    held.push_back({key, &tensor, rows});
  }
  return held;
}

Result<Weights> load_weights(const Model& model, const Share& share, Device& device,
                             const Progress& progress) {
  const std::vector<HeldRows> held = held_rows(model, share);
  uint64_t total = 0;
  for (const HeldRows& each : held) total += each.bytes();

  Weights weights;
  weights.layers.resize(model.config.layers);
  for (uint64_t layer = share.layers.begin; layer < share.layers.end; ++layer) {
    weights.layers[layer].experts.resize(model.config.experts.count);
  }
  uint64_t done = 0;
  for (const HeldRows& each : held) {
    progress("loading", done, total);
    done += each.bytes();
    if (std::unique_ptr<Buffer>* norm = place_of_norm(weights, each.key)) {
      *norm = TRY(load_norm(*each.tensor, device));
    } else if (each.key.part == Part::weight) {
      place_of_matrix(weights, each.key) =
          TRY(device.load_matrix(*each.tensor, model.find(bias_of(each.key)), each.rows));
    }
  }
  progress("loading", total, total);
  return weights;
}

}  // namespace plumb
