#pragma once

#include <gtest/gtest.h>

// Under CI=true, GTEST_SKIP is a failure: `ci/install` has provided what the test lacks. This is
// the skip for what no package provides, such as a kind of processor.
#define SKIP_EVEN_IN_CI() GTEST_SKIP() << ::plumb::optional_test_mark

namespace plumb {

constexpr const char* optional_test_mark = "optional: ";

}  // namespace plumb
