#pragma once

#include <memory>
#include <vector>

#include "base/progress.h"
#include "compute/device.h"
#include "model/model.h"
#include "runtime/share.h"

namespace plumb {

// What the model does not have is null or empty.
struct LayerWeights {
  std::unique_ptr<Buffer> attention_norm;
  std::unique_ptr<Matrix> query;
  std::unique_ptr<Matrix> key;
  std::unique_ptr<Matrix> value;
  std::unique_ptr<Buffer> query_norm;
  std::unique_ptr<Buffer> key_norm;
  std::unique_ptr<Matrix> attention_output;
  std::unique_ptr<Buffer> post_attention_norm;
  std::unique_ptr<Buffer> ffn_norm;
  std::unique_ptr<Matrix> gate;
  std::unique_ptr<Matrix> up;
  std::unique_ptr<Matrix> down;
  std::unique_ptr<Matrix> router;
  std::vector<Expert> experts;
  std::unique_ptr<Buffer> post_ffn_norm;
};

// One shard's rows of a model, on its device.
struct Weights {
  std::unique_ptr<Matrix> embedding;
  std::vector<LayerWeights> layers;  // Those outside the share are empty.
  std::unique_ptr<Buffer> output_norm;
  std::unique_ptr<Matrix> untied_output;

  const Matrix& output() const { return untied_output ? *untied_output : *embedding; }
};

struct HeldRows {
  TensorKey key;
  const Tensor* tensor;
  Range rows;

  uint64_t bytes() const { return rows.size() * tensor->row_bytes(); }
};

// All that a share holds, in the order in which load_weights() reads it.
std::vector<HeldRows> held_rows(const Model& model, const Share& share);

Result<Weights> load_weights(const Model& model, const Share& share, Device& device,
                             const Progress& progress);

}  // namespace plumb
