#include "conformance/replay/row_cache.h"

#include "conformance/replay/reference.h"
#include "conformance/scenarios/engine_faults/faulty_test.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb {
namespace {

class RowCache : public ::testing::Test {
 protected:
  Words cached_files() const { return list_directory(home.path(place)); }

  const std::string place = ".cache/plumbline/reference/";
  const LogProbabilities rows = {{-1, -2, -3}, {-4, -5, -6}};
  ScratchFolder home;
  ScopedVariable home_variable{"HOME", home.path()};
  ScopedVariable cache_variable{"XDG_CACHE_HOME", std::nullopt};
};

TEST_F(RowCache, HitsOnlyForTheSameKeyAndSize) {
  EXPECT_FALSE(cached_rows(7, 2, 3));
  cache_rows(7, rows);
  EXPECT_EQ(cached_rows(7, 2, 3), rows);
  EXPECT_FALSE(cached_rows(8, 2, 3));
  EXPECT_FALSE(cached_rows(7, 1, 3));
  EXPECT_FALSE(cached_rows(7, 2, 4));
}

TEST_F(RowCache, DamagedFileIsAMissAndIsReplaced) {
  cache_rows(7, rows);
  const std::string name = place + cached_files().at(0);
  const std::string sound = file_bytes(home.path(name));
  for (size_t i = 0; i < sound.size(); ++i) {
    std::string flipped = sound;
    flipped[i] ^= 1;
    for (const std::string& damaged : {flipped, sound.substr(0, i)}) {
      home.write(name, damaged);
      EXPECT_FALSE(cached_rows(7, 2, 3)) << "byte " << i;
    }
  }
  cache_rows(7, rows);
  EXPECT_EQ(cached_rows(7, 2, 3), rows);
}

TEST_F(RowCache, ReadOnlyHomeIsAMiss) {
  namespace fs = std::filesystem;
  fs::permissions(home.path(), fs::perms::owner_write, fs::perm_options::remove);
  const bool is_read_only = !can_write_in(home.path());
  cache_rows(7, rows);
  fs::permissions(home.path(), fs::perms::owner_write, fs::perm_options::add);
  if (!is_read_only) SKIP_EVEN_IN_CI() << "permissions do not bind this user";
  EXPECT_FALSE(cached_rows(7, 2, 3));
}

TEST_F(RowCache, HomeThatIsNoFolderIsAMiss) {
  for (const auto& value : {std::optional(home.write("file", "")), std::optional<std::string>()}) {
    const ScopedVariable other("HOME", value);
    cache_rows(7, rows);
    EXPECT_FALSE(cached_rows(7, 2, 3));
  }
  EXPECT_EQ(list_directory(home.path()), Words{"file"});
}

TEST_F(RowCache, SparesTheReferenceItsLoadUnlessTheModelDiffers) {
  Model model = small_model(R"({"width": 2816})");  // Just large enough to be cached.
  const TokenId ids[] = {1022, 5};
  const uint64_t last[] = {1};
  bool has_loaded = false;
  const auto ask = [&] {
    has_loaded = false;
    Reference reference(model, {.threads = 1}, {}, [&](std::string_view what, uint64_t, uint64_t) {
      has_loaded |= what != "hashing";
    });
    return must(reference.exact(ids, last));
  };
  const LogProbabilities first = ask();
  EXPECT_TRUE(has_loaded);
  EXPECT_EQ(ask(), first);
  EXPECT_FALSE(has_loaded);
  model.config.rope.base = 23000;
  EXPECT_NE(ask(), first);
  EXPECT_EQ(cached_files().size(), 2U);
}

}  // namespace
}  // namespace plumb
