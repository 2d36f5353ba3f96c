#pragma once

#include <gtest/gtest.h>

#include <stdexcept>

#include "base/result.h"
#include "conformance/test_support/raised.h"
#include "conformance/test_support/skip.h"

namespace plumb {

// The value of a Result or Status that has to succeed; otherwise the test ends with the finding.
template <class Outcome>
auto must(Outcome&& outcome) {
  if (!outcome.ok()) throw std::runtime_error(to_text(outcome.finding()));
  return outcome.take();
}

// The finding of an outcome that has to fail with `code`, for a look at its evidence.
template <class Outcome>
Finding must_fail(const Outcome& outcome, Code code) {
  if (outcome.ok()) throw std::runtime_error("succeeded, but expected " + code_name(code));
  EXPECT_EQ(code_name(outcome.finding().code), code_name(code)) << to_text(outcome.finding());
  record_raised(code_name(code));
  return outcome.finding();
}

}  // namespace plumb
