#pragma once

#include <list>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "formats/stored_tensor.h"
#include "model/contradictions.h"
#include "model/model.h"

namespace plumb {

Finding unrunnable_type(const StoredTensor& stored);

// Matches the tensors of a file with those that a model declares, and notices what is left over.
class TensorBinder {
 public:
  // `tensors` must outlive the binder.
  TensorBinder(std::span<const StoredTensor> tensors, std::string file);

  const StoredTensor* find(std::string_view name) const;
  std::vector<std::string> names() const;  // That find() knows.
  bool has_prefix(std::string_view prefix) const;
  // Whether any of the first `layers` layers has a tensor of this name.
  bool has_in_a_layer(std::string_view name, uint64_t layers, Dialect dialect) const;

  // Lets a stored tensor stand for `name`, unless there is one of that name.
  void alias(std::string_view stored_name, std::string name);
  // The same for a tensor that a reader has made, such as a view of stored ones.
  void provide(std::string name, StoredTensor tensor);
  void discard(std::string_view name);
  void discard_all(std::string_view prefix);

  // The tensor `name`, if it fits `spec`.
  Result<Tensor> take(const std::string& name, const TensorSpec& spec);

  // Makes the model that `keys` describe, and adds all that is wrong to `found`; after an error the
  // model is not whole. A key that contradicts the tensors is corrected.
  Result<Model> bind(const Architecture& architecture, Hyperparameters& keys, Dialect dialect,
                     Findings& found, Clues clues = {});

  Finding missing(std::string_view name) const;

 private:
  Result<std::optional<Tensor>> take_scales(const FusedTensor& fused,
                                            const std::set<std::string_view>& declared);
  void report_unclaimed(const Model& model, Dialect dialect, Findings& found) const;

  std::map<std::string, const StoredTensor*, std::less<>> unclaimed_;
  std::list<StoredTensor> provided_;
  std::string file_;
};

}  // namespace plumb
