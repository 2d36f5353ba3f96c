#pragma once

#include "conformance/engines/setup.h"
#include "load/convert.h"

// Small models with seeded weights and a tokenizer, written for other engines to load.
namespace plumb {

// `entry` is one of the catalogue's models; what it leaves out is as in the shape "tiny".
Model seeded_model(const Json& entry, uint64_t seed);

// A model whose output depends on neither rope nor epsilon, so that engine flags meant for another
// model do no harm. With `bytes`, all-zero layers that change nothing are inserted before the last
// layer, to push it past that file offset.
Model loader_model(uint64_t bytes = 0);

// As STEM.gguf, or as STEM.m with STEM.t.
Result<Served> write_seeded(const Model& model, const std::string& stem, bool as_gguf,
                            const TensorType& type);

// The paths of the parts that the GGUF file at `path` is cut into.
Result<std::vector<std::string>> write_shards(const std::string& path, uint64_t count);

// A valid ultravox projector for a model whose d_model is `width`. As in published ones, its
// `projection_dim` disagrees with that.
Status write_seeded_projector(const std::string& path, uint64_t width, uint64_t seed);

}  // namespace plumb
