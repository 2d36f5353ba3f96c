#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "load/convert.h"

// Models with the config of a real one and seeded weights: as fast to run, and no download.
namespace plumb {

// How the `general.name` of a seeded model starts.
constexpr std::string_view synthetic_name_prefix = "synthetic ";

struct NamedShape {
  std::string_view name;
  std::string_view architecture;
  Hyperparameters keys;
  bool tied = false;
};

std::span<const NamedShape> named_shapes();

// Case and punctuation do not matter, and a start that fits only one name is enough.
const NamedShape* find_named_shape(std::string_view name);

// Nearly normal F32 values, computed when they are read. With no deviation they are all the mean.
SourcePtr seeded_weights(uint64_t count, uint64_t seed, float mean, float deviation);

// Its F32 weights are computed when they are read, from the seed and their place alone.
Model synthetic_model(const NamedShape& named, uint64_t seed);

// Adds one such tensor, as for an optional one.
void seed_tensor(Model& model, const TensorSpec& spec, uint64_t seed);

// Gives seeded codes to the matrices that `conversion` stores in a type without an encoder.
void seed_unencodable(Model& model, const Conversion& conversion, uint64_t seed);

// Byte-level BPE: every byte, runs of letters, and BOS and EOS as the last two.
Vocabulary synthetic_vocabulary(uint64_t size);
// The same, but for Gemma 4 of its own kind, since ollama takes the kind from the architecture.
Vocabulary synthetic_vocabulary_for(const Model& model);

}  // namespace plumb
