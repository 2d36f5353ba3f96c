#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "hub/hub.h"
#include "hub/tests/mock_hub.h"

namespace plumb {

using Names = std::vector<std::string>;

std::string noise(size_t bytes, uint64_t seed);

// Sorted, relative, and without links that lead nowhere.
Names files_under(const std::string& folder);

// A mock hub that holds a small model, an empty home folder, and none of the caller's settings.
class PullTest : public testing::Test {
 protected:
  PullTest();
  void TearDown() override;

  void set(const std::string& name, const std::optional<std::string>& value);

  // `warnings` holds those of the last pull only.
  Result<std::string> pull(const std::string& model, Wanted wanted = Wanted::whole_model);

  // The one warning or note that the last pull must have given.
  Finding only_warning(Code code, Severity severity) const;

  std::string repo(const std::string& path) const;  // In the cache folder of acme/tiny.
  std::string weights_blob() const;
  void plant(const std::string& path, const std::string& bytes) const;

  ScratchFolder home;
  MockHub hub;
  const std::string weights = noise(100'000, 1);
  PullOptions options{.timeouts = {.attempts = 3, .first_retry = 0.001, .hurried = 20}};
  Progress progress = ignore_progress;
  Findings warnings;

 private:
  std::list<ScopedVariable> variables_;
};

}  // namespace plumb
