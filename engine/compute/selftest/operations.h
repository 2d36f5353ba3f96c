#pragma once

#include <functional>
#include <vector>

#include "compute/device.h"

// Every operation of a Device on seeded inputs, to be compared with the CPU's definitions.
namespace plumb {

// The largest batch that a device under test must accept.
constexpr uint64_t most_test_tokens = 520;

struct SelfTestScope {
  std::vector<const TensorType*> types;
  std::vector<CacheType> caches;
  std::vector<uint64_t> head_sizes;
  std::vector<uint64_t> batches;  // Ascending.
  std::vector<Experts> mixtures;
};

// Batches below, at and above the tiles of every kernel.
SelfTestScope full_scope();

struct OperationTest {
  std::string operation;
  std::string variant;  // Such as a tensor type.
  double tolerance = 0;

  // The results of each token, one after another. They must not depend on the batch size.
  std::function<Result<std::vector<float>>(Device& device, uint64_t tokens)> run;
  std::vector<uint64_t> own_batches = {};  // In place of the scope's.

  std::string name() const { return variant.empty() ? operation : operation + "/" + variant; }
};

std::vector<OperationTest> operation_tests(const SelfTestScope& scope);

struct SelfTestOutcome {
  double error = 0;  // The largest difference, over the RMS of what was expected.
  uint64_t batch = 0;
  std::optional<uint64_t> batch_with_other_bits;
};

// `reference` has to be exact. The first batch that is wrong is reported, or else the worst.
Result<SelfTestOutcome> run_operation_test(const OperationTest& test,
                                           std::span<const uint64_t> batches, Device& tested,
                                           Device& reference);

}  // namespace plumb
