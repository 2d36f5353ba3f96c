#pragma once

#include <span>
#include <string_view>

#include "conformance/replay/replay.h"

// Faults in an engine's numbers, and what `plumb conform` and `plumb diff` have to say of each.
namespace plumb {

// All that a fault may change.
struct Injection {
  Model model;
  Variation variation;
};

struct NumericalFault {
  struct Place {
    std::string_view op;
    std::optional<uint64_t> layer;
    uint64_t position;
  };

  std::string_view name;
  std::string_view model;  // For FaultyTest::write_model().
  std::function<void(Injection&)> inject;
  Place first_seen;
  std::string_view cause = {};  // Empty unless it is one of the usual mistakes.
  double value = 0;             // Of the cause, if it has one.
  std::string_view failing_case = "logits/early";
  std::string_view arithmetic = "f16";  // That the engine is held to.
};

std::span<const NumericalFault> numerical_faults();

}  // namespace plumb
