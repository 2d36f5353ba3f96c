#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/token_id.h"
#include "compute/device.h"
#include "model/model.h"

namespace plumb {

// Statistics over all the logits of a position, so that those not stored are checked too.
struct LogitSummary {
  double mean = 0;
  double rms = 0;
  double log_sum_exp = 0;
};

LogitSummary summarize(std::span<const float> logits);

// The arithmetic that a golden was recorded with. Other programs' goldens are in f32 throughout.
struct GoldenArithmetic {
  Precision precision = Precision::exact;
  CacheType cache_type = CacheType::f32;
  std::optional<bool> quantized;  // Whether the weights were, if it says.
  bool by_this_build = false;
  bool by_plumbline = false;
  std::optional<uint64_t> context;  // If it says.

  // Whether anything was rounded to 8 bits. The model's weights stand in for unknown ones.
  bool has_eight_bits(bool model_is_quantized) const {
    return cache_type == CacheType::q8_0 ||
           (precision == Precision::fast && quantized.value_or(model_is_quantized));
  }
};

// What some program computed for a model. docs/conformance.md describes the file.
struct Golden {
  std::string provenance;
  uint64_t vocabulary = 0;
  std::vector<TokenId> tokens;

  // For each position, `kept` of its logits: the best, and a seeded sample of the others.
  size_t kept = 0;
  std::vector<TokenId> ids;
  std::vector<float> logits;
  std::vector<LogitSummary> summaries;

  // The first row of some tensors, by GGUF name, as a fingerprint of the model.
  std::map<std::string, std::vector<float>> probes;

  GoldenArithmetic arithmetic;  // Read from the provenance.
};

bool has_quantized_weights(const Model& model);

Result<Golden> read_golden(const SourcePtr& source);

std::string golden_bytes(const Golden& golden);

// Whether `model` has the weights that the golden was made from, in whichever format.
Result<bool> is_golden_of(const Golden& golden, const Model& model);

}  // namespace plumb
