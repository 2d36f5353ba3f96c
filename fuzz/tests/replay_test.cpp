#include <gtest/gtest.h>

#include <set>

#include "conformance/test_support/scratch.h"
#include "fuzz/mutate.h"
#include "fuzz/seeds.h"
#include "platform/file.h"

namespace plumb::fuzz {
namespace {

// A target that refused its own starting inputs would fuzz nothing but the refusal.
TEST(Fuzzing, EveryTargetAcceptsItsStartingInputsAndSurvivesTheirMutations) {
  const ScratchFolder scratch;
  std::set<std::string> started;
  for (const auto& [name, files] : starting_inputs(scratch.path())) {
    SCOPED_TRACE(name + " " + files[0].name);
    const Target& target = *find_target(name);
    const bool accepted = target.run(unpack(pack(files)));
    // Some templates are meant to fail.
    EXPECT_TRUE(accepted != files[0].name.starts_with("unsound") || name == "chat_template");
    if (accepted) started.insert(name);
    for (uint64_t seed = 0; seed < 4; ++seed) {
      Files mutated = files;
      Dice dice(seed + pack(files).size(), {});
      mutate(mutated, dice);
      EXPECT_NO_THROW(target.run(mutated)) << seed;
    }
  }
  EXPECT_EQ(started.size(), targets().size());
}

TEST(Fuzzing, InputsThatOnceBrokeSomethingNoLongerDo) {
  for (const std::string& name : list_directory(PLUMB_REGRESSIONS)) {
    const Target* target = find_target(name.substr(0, name.find('-')));
    const Files files = unpack(file_bytes(join_path(PLUMB_REGRESSIONS, name)));
    ASSERT_TRUE(target != nullptr && !files.empty()) << name;
    EXPECT_NO_THROW(target->run(files)) << name;
  }
}

}  // namespace
}  // namespace plumb::fuzz
