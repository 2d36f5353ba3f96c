#pragma once

#include <cstring>

#include "base/hash.h"
#include "conformance/embedded.h"
#include "conformance/test_support/expect.h"
#include "runtime/engine.h"

namespace plumb {

inline Model embedded_model(const std::string& name) {
  Findings warnings;
  return must(must(open_embedded_model("models/" + name))->model(warnings));
}

inline Result<uint64_t> logits_hash(Engine& engine, std::span<const TokenId> ids) {
  uint64_t hash = 0;
  TRY(engine.evaluate_all(ids, 0, [&](uint64_t, std::span<const float> logits) -> Status {
    hash = hash_bytes(std::as_bytes(logits), hash);
    return {};
  }));
  return hash;
}

// Replaces a tensor by an F32 copy that `change` has been at.
template <class Change>
void tamper(Model& model, const TensorKey& key, Change change) {
  Tensor& tensor = model.tensors.at(key);
  std::vector<float> values = must(tensor.read_floats());
  change(values);
  std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  tensor = {tensor.name, &tensor_type(TypeId::f32), tensor.columns, tensor.rows,
            memory_source("tampered", std::move(bytes))};
}

}  // namespace plumb
