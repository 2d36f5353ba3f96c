#include "runtime/weights.h"

namespace plumb {
namespace {

class Loader {
 public:
  Loader(const Model& model, Device& device, const Progress& progress)
      : model_(model), device_(device), progress_(progress), total_(model.weight_bytes()) {}

  // Both give null for a tensor that the model does not have.
  Result<std::unique_ptr<Matrix>> matrix(uint64_t layer, Role role, Range rows,
                                         uint64_t expert = 0) {
    const Tensor* weights = take({layer, role, Part::weight, expert});
    if (weights == nullptr) return nullptr;
    return device_.load_matrix(*weights, take({layer, role, Part::bias, expert}), rows);
  }

  Result<std::unique_ptr<Buffer>> norm(uint64_t layer, Role role) {
    const Tensor* tensor = take({layer, role});
    if (tensor == nullptr) return nullptr;
    const std::vector<float> values = TRY(tensor->read_floats());
    auto buffer = TRY(device_.make_buffer(1, values.size()));
    device_.write(*buffer, {0, 1}, {0, values.size()}, values);
    return buffer;
  }

  void report(uint64_t done) const { progress_("loading", done, total_); }

 private:
  const Tensor* take(const TensorKey& key) {
    const Tensor* tensor = model_.find(key);
    if (tensor != nullptr) {
      report(done_);
      done_ += tensor->bytes();
    }
    return tensor;
  }

  const Model& model_;
  Device& device_;
  const Progress& progress_;
  uint64_t total_;
  uint64_t done_ = 0;
};

}  // namespace

Result<Weights> load_weights(const Model& model, const Share& share, Device& device,
                             const Progress& progress) {
  Loader load(model, device, progress);
  const Range queries = share.heads.scaled(model.shape.head_size);
  const Range keys = share.kv_heads.scaled(model.shape.head_size);
  Weights weights;
  weights.embedding = TRY(load.matrix(0, Role::embedding, share.vocabulary));
  for (uint64_t i = 0; i < model.shape.layers; ++i) {
    LayerWeights& layer = weights.layers.emplace_back();
    layer.attention_norm = TRY(load.norm(i, Role::attention_norm));
    layer.query = TRY(load.matrix(i, Role::query, queries));
    layer.key = TRY(load.matrix(i, Role::key, keys));
    layer.value = TRY(load.matrix(i, Role::value, keys));
    layer.query_norm = TRY(load.norm(i, Role::query_norm));
    layer.key_norm = TRY(load.norm(i, Role::key_norm));
    layer.attention_output = TRY(load.matrix(i, Role::attention_output, share.residual));
    layer.post_attention_norm = TRY(load.norm(i, Role::post_attention_norm));
    layer.ffn_norm = TRY(load.norm(i, Role::ffn_norm));
    layer.gate = TRY(load.matrix(i, Role::gate, share.hidden));
    layer.up = TRY(load.matrix(i, Role::up, share.hidden));
    layer.down = TRY(load.matrix(i, Role::down, share.residual));
    layer.router = TRY(load.matrix(i, Role::router, {0, model.shape.experts.count}));
    for (uint64_t id = 0; id < model.shape.experts.count; ++id) {
      Expert& expert = layer.experts.emplace_back();
      expert.gate = TRY(load.matrix(i, Role::expert_gate, share.hidden, id));
      expert.up = TRY(load.matrix(i, Role::expert_up, share.hidden, id));
      expert.down = TRY(load.matrix(i, Role::expert_down, share.residual, id));
    }
    layer.post_ffn_norm = TRY(load.norm(i, Role::post_ffn_norm));
  }
  weights.output_norm = TRY(load.norm(0, Role::output_norm));
  weights.untied_output = TRY(load.matrix(0, Role::output, share.vocabulary));
  load.report(model.weight_bytes());
  return weights;
}

}  // namespace plumb
