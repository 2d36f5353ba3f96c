#pragma once

#include <string>

#include "base/progress.h"
#include "model/model.h"
#include "platform/output_file.h"
#include "tokenizer/vocabulary.h"

namespace plumb {

struct Conversion {
  const TensorType* type = nullptr;  // Of the matrices. Norms, biases and routers stay in F32.
  const TensorType* output_type = nullptr;  // Of the LM head, if it differs.
  std::string path;
  size_t threads = 1;
  bool mixed = false;   // The matrices that matter most get Q6_K, as in Q4_K_M.
  bool sparse = false;  // Most weights are zeros, and are to take no room.

  Result<std::unique_ptr<OutputFile>> create_file(uint64_t bytes) const;
};

// The type in which a GGUF file gets one of the model's tensors.
const TensorType& stored_type(const Model& model, const TensorSpec& spec,
                              const Conversion& conversion);

// The keys of a model that did not come from GGUF. `vocabulary` may be null.
Result<Metadata> describe_for_gguf(const Model& model, const Vocabulary* vocabulary,
                                   Findings& warnings);

// A copy has the text model alone. This says what else is among the original's `tensors`.
void warn_of_parts_left_out(std::span<const StoredTensor> tensors, std::string_view file,
                            Findings& warnings);

// Streams `model` into a GGUF file, a few rows at a time, and returns the file's size.
Result<uint64_t> convert_to_gguf(const Model& model, Metadata metadata,
                                 const Conversion& conversion, const Progress& progress,
                                 Findings& warnings);

// The same into a .m file, with `vocabulary`, unless it is null, in a .t file beside it.
Result<uint64_t> convert_to_dllama(const Model& model, const Vocabulary* vocabulary,
                                   const Conversion& conversion, const Progress& progress,
                                   Findings& warnings);

}  // namespace plumb
