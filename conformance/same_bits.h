#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "conformance/case.h"
#include "conformance/subject.h"

namespace plumb {

struct SameBitsOptions {
  Precision precision = Precision::fast;
  std::optional<std::string> known_hash;  // What other machines compute.
  size_t scalar_tokens = SIZE_MAX;        // The scalar kernels are slow on real models.
};

// Cases named `prefix` + what they vary. Each compares the hash of every position's logits with the
// hash under the subject's own placement.
std::vector<Case> same_bits_cases(const std::string& prefix, std::shared_ptr<const Subject> subject,
                                  const SameBitsOptions& options);

// Only the case `cpu` of those: one CPU of this machine gives the hashes of the subject's devices.
Case cpu_bits_case(const std::string& prefix, std::shared_ptr<const Subject> subject,
                   Precision precision);

}  // namespace plumb
