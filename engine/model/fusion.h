#pragma once

#include <functional>
#include <span>

#include "model/tensor_spec.h"

// Files join tensors in several ways, and writers differ in which they use.
namespace plumb {

// A way to store the tensors of some roles as one. Experts are stacked along a third axis.
struct Fusion {
  Dialect dialect;
  std::string_view name;
  std::vector<Role> roles;  // A model has the first, and may lack others.
  bool is_usual = false;    // `convert` writes it, and it is what a file with neither form lacks.
  bool by_head = false;     // All rows of one head come before those of the next.
};
using Fusions = std::vector<const Fusion*>;

// Of `own` and those that any architecture may have, the ones that a file uses. The first layer
// that has a role decides for all.
Fusions fusions_in_use(std::span<const Fusion> own, std::span<const TensorSpec> specs,
                       Dialect dialect, const std::function<bool(std::string_view name)>& file_has);

// A tensor as a file has it: the rows of one or more of the model's.
struct FusedTensor {
  struct Place {
    uint64_t first_row;
    RowOrder order;
  };

  std::string name;
  std::vector<TensorSpec> specs;
  bool stacks_experts = false;

  std::vector<uint64_t> sizes(Dialect dialect) const;
  std::vector<Place> places(Dialect dialect) const;  // Of each of `specs`.
};

std::vector<FusedTensor> fused_tensors(std::span<const TensorSpec> specs, Dialect dialect,
                                       const Fusions& fusions);

}  // namespace plumb
