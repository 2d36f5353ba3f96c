#pragma once

#include <limits>
#include <optional>

#include "generate/constraints/ebnf.h"

namespace plumb {

struct NumberRange {
  static constexpr double none = std::numeric_limits<double>::infinity();

  double least = -none;  // Both are included.
  double most = none;
  bool is_whole = false;
};

// JSON's numbers within `range`, with up to 18 digits before the point. With a bound they have up
// to 9 after it, and no exponent. Nothing if there is no such number.
std::optional<Ebnf::Term> number_grammar(Ebnf& ebnf, const NumberRange& range);

// The multiples of `factor` within `range`. Nothing if there are none, or too many to list and the
// range is neither all integers nor all from 0 or 1.
std::optional<Ebnf::Term> multiples_grammar(Ebnf& ebnf, const NumberRange& range, uint64_t factor);

}  // namespace plumb
