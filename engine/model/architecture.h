#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/settings.h"
#include "model/shape.h"

// Architectures as data. One description feeds the loaders, the writer and `synth`.
namespace plumb {

enum class Role : uint8_t {
  embedding,
  output_norm,
  output,
  attention_norm,  // This and all that follow exist once in each layer.
  query,
  key,
  value,
  attention_output,
  ffn_norm,
  gate,
  up,
  down,
};

enum class Part : uint8_t { weight, bias };

struct TensorKey {
  uint64_t layer = 0;
  Role role = Role::embedding;
  Part part = Part::weight;

  auto operator<=>(const TensorKey& other) const = default;
};

struct Architecture {
  std::string_view name;                      // GGUF's.
  std::vector<std::string_view> model_types;  // config.json's.
  std::vector<Role> layer_roles;
  bool gguf_interleaves_rope = false;  // GGUF reorders the rows of each query and key head.
};

std::span<const Architecture> architectures();
const Architecture* find_architecture(std::string_view name, Dialect dialect);
Finding unknown_architecture(std::string_view name, std::string_view file);

// A tensor that a model of some shape has or may have.
struct TensorSlot {
  TensorKey key;
  uint64_t columns = 0;
  uint64_t rows = 0;
  bool required = true;
  bool is_matrix = false;
  uint64_t gguf_interleaved_rows = 0;

  std::string name(Dialect dialect) const;
  std::vector<uint64_t> sizes() const;  // As files list them, fastest axis first.
};

// In the order in which they are written.
std::vector<TensorSlot> tensor_slots(const Architecture& architecture, const Shape& shape);

}  // namespace plumb
