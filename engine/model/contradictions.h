#pragma once

#include "formats/stored_tensor.h"
#include "model/model.h"

namespace plumb {

// What else a file says, which helps to tell which key is wrong.
struct Clues {
  bool has_token_list = false;         // Which then gives the vocabulary's size.
  uint64_t rotated_size = 0;           // Most models rotate the whole head.
  const Settings* settings = nullptr;  // For the names that its keys have in the file.
};

struct StoredView {
  const TensorBinder& tensors;
  Dialect dialect;
  std::string file;
  Clues clues;
};

// Trailing axes of size 1 mean nothing, and writers differ on them.
bool same_shape(std::span<const uint64_t> a, std::span<const uint64_t> b);
Finding wrong_shape(const StoredTensor& tensor, std::span<const uint64_t> expected);

// Editing the architecture's name alone leaves every key under the old one.
Status check_keys_are_under(const GgufFile& file, std::string_view name);

// Reports tensor shapes that disagree with `keys`. One wrong key makes many tensors mismatch, so if
// another value of a key explains them, that key is reported once and corrected. Returns how the
// file joins its tensors, or fails if the keys still do not fit together.
Result<Fusions> settle_contradictions(const Architecture& architecture, Hyperparameters& keys,
                                      const StoredView& stored, Findings& found);

}  // namespace plumb
