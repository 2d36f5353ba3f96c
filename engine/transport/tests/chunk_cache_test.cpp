#include "transport/chunk_cache.h"

#include <algorithm>

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "platform/file.h"

namespace plumb {
namespace {

// A chunk is 100 times one letter.
struct Chunks : testing::Test {
  void open(uint64_t most_bytes) {
    cache.reset();
    cache = must(ChunkCache::open(folder.path(), most_bytes));
  }

  // Returns the chunks that were found; the others are offered to the cache.
  std::string job(std::string_view letters) {
    cache->start_job();
    std::string found;
    for (const char letter : letters) {
      const std::string chunk(100, letter);
      cache->find(key_of(chunk)) == chunk ? found.push_back(letter) : cache->keep(chunk);
    }
    return found;
  }

  std::string on_disk() const {
    std::string letters;
    for (const std::string& name : list_directory(folder.path("chunks-v1"))) {
      letters += file_bytes(folder.path("chunks-v1/" + name)).substr(0, name == "lock" ? 0 : 1);
    }
    std::ranges::sort(letters);
    return letters;
  }

  ScratchFolder folder;
  std::unique_ptr<ChunkCache> cache;
};

TEST_F(Chunks, TheLeastRecentlyUsedGoesFirst) {
  open(399);
  EXPECT_EQ(job("abc"), "");
  EXPECT_EQ(job("a"), "a");
  EXPECT_EQ(job("d"), "");
  EXPECT_EQ(on_disk(), "acd");
}

TEST_F(Chunks, AShareLargerThanTheCacheKeepsItsStart) {
  open(300);
  job("xyz");
  job("abcde");
  EXPECT_EQ(job("abcde"), "abc");
  open(300);
  EXPECT_EQ(job("abcde"), "abc");
  EXPECT_EQ(on_disk(), "abc");
}

TEST_F(Chunks, ASmallerBoundAndLeftoversAreSeenToAtTheStart) {
  open(300);
  job("abc");
  folder.write("chunks-v1/half-written.tmp", "t");
  open(200);
  EXPECT_EQ(on_disk().size(), 2U);
  open(99);
  job("a");
  EXPECT_EQ(on_disk(), "");
}

TEST_F(Chunks, ADamagedChunkMissesAndIsReplaced) {
  open(300);
  job("a");
  for (const size_t size : {0, 99, 100, 101}) {
    for (const std::string& name : list_directory(folder.path("chunks-v1"))) {
      if (name != "lock")
        folder.write("chunks-v1/" + name, std::string(size, size == 100 ? 'b' : 'a'));
    }
    EXPECT_EQ(job("a"), "") << size;
    EXPECT_EQ(job("a"), "a") << size;
  }
}

TEST_F(Chunks, AFolderThatVanishesOnlyMakesItMiss) {
  open(300);
  job("ab");
  std::filesystem::remove_all(standard_path(folder.path("chunks-v1")));
  EXPECT_EQ(job("abcd"), "");
}

TEST_F(Chunks, TwoWorkersCannotShareAFolder) {
  open(300);
  must_fail(ChunkCache::open(folder.path(), 300), Code::write_failed);
}

}  // namespace
}  // namespace plumb
