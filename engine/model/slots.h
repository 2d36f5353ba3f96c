#pragma once

#include <compare>
#include <string>
#include <vector>

#include "model/architecture.h"

// The tensors that an architecture calls for, and how files name and group them.
namespace plumb {

enum class Part : uint8_t { weight, bias };

struct TensorKey {
  uint64_t layer = 0;
  Role role = Role::embedding;
  Part part = Part::weight;
  uint64_t expert = 0;

  auto operator<=>(const TensorKey& other) const = default;
};

// A tensor that a model with a given config has or may have.
struct TensorSpec {
  TensorKey key;
  uint64_t columns = 0;
  uint64_t rows = 0;
  bool required = true;
  bool is_matrix = false;
  uint64_t gguf_interleaved_rows = 0;
  std::string_view hugging_face_stem = {};  // If it is not the usual one for the role.

  bool is_norm() const { return !is_matrix && key.part == Part::weight; }
  std::string name(Dialect dialect) const;
  std::vector<uint64_t> sizes() const;  // As files list them, fastest axis first.
};

std::string layer_prefix(uint64_t layer, Dialect dialect);

// In the order in which they are written.
std::vector<TensorSpec> tensor_slots(const Architecture& architecture, const ModelConfig& config);

// Which slots a file joins into one tensor.
struct Packing {
  bool query_key_value = false;
  bool gate_and_up = false;
  bool experts = false;
};
Packing usual_packing(const Architecture& architecture, Dialect dialect);
std::string stored_name(const TensorSpec& slot, Dialect dialect, Packing packing);

// A tensor as a file has it: the rows of one or more slots, one after another.
struct FusedTensor {
  std::string name;
  std::vector<TensorSpec> slots;

  std::vector<uint64_t> sizes(const ModelConfig& config) const;
};
std::vector<FusedTensor> bundles(std::span<const TensorSpec> slots, Dialect dialect,
                                 Packing packing);

}  // namespace plumb
