// Files and resource limits.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "platform/cpu.h"
#include "platform/file.h"
#include "platform/host.h"
#include "platform/memory.h"
#include "platform/output_file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"
#include "platform/topology.h"

namespace plumb {
namespace {

using FileNames = std::vector<std::string>;

bool is_link(const std::string& path) {
  struct stat facts{};
  return ::lstat(path.c_str(), &facts) == 0 && S_ISLNK(facts.st_mode);
}

TEST(Output, GetsItsNameOnlyWhenCommitted) {
  const ScratchFolder folder;
  const auto file = must(create_output(folder.path("out")));
  must(file->write(bytes_of("new")));
  EXPECT_FALSE(path_exists(folder.path("out")));
  must(file->commit());
  EXPECT_EQ(file_bytes(folder.path("out")), "new");
  EXPECT_EQ(list_directory(folder.path()), FileNames{"out"});
}

TEST(Output, KeepsAnOlderFileUntilThenAndItsModeAfter) {
  const ScratchFolder folder;
  const std::string path = folder.write("out", "old");
  ASSERT_EQ(::chmod(path.c_str(), 0640), 0);
  must(must(create_output(path))->write(bytes_of("abandoned")));
  EXPECT_EQ(file_bytes(path), "old");
  EXPECT_EQ(list_directory(folder.path()), FileNames{"out"});

  must(write_file(path, "new"));
  EXPECT_EQ(file_bytes(path), "new");
  struct stat facts{};
  ASSERT_EQ(::stat(path.c_str(), &facts), 0);
  EXPECT_EQ(facts.st_mode & 0777, 0640U);
}

TEST(Output, ASizeLimitIsAFullDiskAndLeavesTheOlderFile) {
  const ScratchFolder folder;
  const std::string path = folder.write("out", "old");
  const auto write_past_limit = [&] {
    catch_interrupts();
    const rlimit limit{4096, 4096};
    ::setrlimit(RLIMIT_FSIZE, &limit);
    const Status status = write_file(path, std::string(10'000, 'x'));
    ::_exit(!status.ok() && status.finding().code == Code::disk_full ? 0 : 1);
  };
  EXPECT_EXIT(write_past_limit(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(file_bytes(path), "old");
  EXPECT_EQ(list_directory(folder.path()), FileNames{"out"});
}

TEST(Output, AFullDeviceIsAFullDisk) {
  if (!path_exists("/dev/full")) GTEST_SKIP() << "there is no /dev/full";
  must_fail(must(create_output("/dev/full"))->write(bytes_of("x")), Code::disk_full);
}

TEST(Output, WhatCannotSucceedFailsBeforeTheWork) {
  const ScratchFolder folder;
  must_fail(create_output(folder.path("huge"), UINT64_MAX), Code::disk_full);
  ASSERT_EQ(::symlink("loop", folder.path("loop").c_str()), 0);
  for (const std::string& path : {folder.path(), folder.path("absent/out"), folder.path("loop"),
                                  folder.path(std::string(300, 'n')), std::string()}) {
    SCOPED_TRACE(path);
    must_fail(create_output(path), Code::write_failed);
  }
  EXPECT_EQ(list_directory(folder.path()), FileNames{"loop"});
}

TEST(Output, GoesThroughLinksAndKeepsThem) {
  const ScratchFolder folder;
  const std::string link = folder.path("first");
  ASSERT_EQ(::symlink("second", link.c_str()), 0);
  ASSERT_EQ(::symlink("target", folder.path("second").c_str()), 0);
  for (const char* content : {"made", "replaced"}) {
    must(write_file(link, content));
    EXPECT_TRUE(is_link(link) && is_link(folder.path("second")));
    EXPECT_EQ(file_bytes(folder.path("target")), content);
  }
}

// As /dev/stdout is when a parent collects output in a temporary file.
TEST(Output, ReachesADeletedFileThroughItsDescriptor) {
  const ScratchFolder folder;
  const std::string deleted = folder.write("deleted", "older and longer");
  const int descriptor = ::open(deleted.c_str(), O_RDWR | O_CLOEXEC);
  ASSERT_EQ(::unlink(deleted.c_str()), 0);
  const std::string link = folder.path("stdout");
  ASSERT_EQ(::symlink(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), link.c_str()), 0);
  must(write_file(link, "new"));
  EXPECT_TRUE(is_link(link));
  EXPECT_EQ(file_bytes(link), "new");
  EXPECT_EQ(list_directory(folder.path()), FileNames{"stdout"});
  ::close(descriptor);
}

TEST(Output, ATemporaryFolderClearsThoseOfKilledRuns) {
  const ScratchFolder folder;
  const ScopedVariable place("TMPDIR", folder.path());
  const auto live = must(TemporaryFolder::create());
  folder.write(".plumb-1-0.partial/model.gguf", "left behind");
  must(TemporaryFolder::create());
  EXPECT_EQ(list_directory(folder.path()), FileNames{file_name(live->path())});
}

TEST(Input, AFileThatShrinksIsAFinding) {
  const ScratchFolder folder;
  const std::string path = folder.write("model", std::string(10'000, 'x'));
  const SourcePtr source = must(open_file(path));
  ASSERT_EQ(::truncate(path.c_str(), 1000), 0);
  const Finding finding = must_fail(read_all(*source, 10'000), Code::truncated_file);
  EXPECT_EQ(finding.evidence["missing_bytes"].count(), 9000U);
}

TEST(Input, OnlyRegularFilesOpenAndAPipeDoesNotBlock) {
  const ScratchFolder folder;
  ASSERT_EQ(::mkfifo(folder.path("pipe").c_str(), 0600), 0);
  must_fail(open_file(folder.path("pipe")), Code::read_failed);
  must_fail(open_file(folder.path()), Code::read_failed);
  must_fail(open_file(folder.path("absent")), Code::file_not_found);
}

TEST(Input, AStreamIsBounded) {
  const ScratchFolder folder;
  const std::string path = folder.write("text", "12345");
  EXPECT_EQ(must(read_stream(path, 5)), "12345");
  must_fail(read_stream(path, 4), Code::limit_exceeded);
}

struct MockSystem {
  std::string groups;
  std::vector<std::pair<std::string, std::string>> group_files;
  uint64_t expected;

  void plant(const ScratchFolder& root) const {
    root.write("proc/self/cgroup", groups);
    root.write("proc/meminfo", "MemTotal:  900 kB\nMemAvailable:   100 kB\n");
    for (const auto& [name, text] : group_files) root.write("sys/fs/cgroup/" + name, text);
  }
};

TEST(Resources, CoresStayWithinTheQuota) {
  uint64_t all = 0;
  for (const CoreGroup& group : core_groups()) all += group.cores;
  const std::string version_1 = "5:cpuset:/other\n4:cpu,cpuacct:/a\n";
  const MockSystem systems[] = {
      {"", {}, all},
      {"0::/a/b\n", {{"a/b/cpu.max", "max 100000\n"}}, all},
      {"0::/a/b\n", {{"a/b/cpu.max", "150000 100000\n"}}, 2},
      {"0::/a/b\n", {{"a/b/cpu.max", "max 100000\n"}, {"a/cpu.max", "1000 100000\n"}}, 1},
      {"0::/seen/from/the/host\n", {{"cpu.max", "100000 100000\n"}}, 1},
      {"0::/\n", {{"cpu.max", "100000 0\n"}}, all},
      {version_1, {{"cpu/a/cpu.cfs_quota_us", "50\n"}, {"cpu/a/cpu.cfs_period_us", "100\n"}}, 1},
      {version_1, {{"cpu/a/cpu.cfs_quota_us", "-1\n"}, {"cpu/a/cpu.cfs_period_us", "100\n"}}, all},
  };
  for (const MockSystem& system : systems) {
    const ScratchFolder root;
    system.plant(root);
    EXPECT_EQ(usable_cores(root.path()), std::min(all, system.expected)) << &system - systems;
  }
}

TEST(Resources, MemoryStaysWithinTheLimitAndCountsCacheAsFree) {
  const MockSystem systems[] = {
      {"0::/a\n", {{"a/memory.max", "max\n"}}, 102'400},
      {"0::/a\n", {{"a/memory.max", "5000\n"}, {"a/memory.current", "6000\n"}}, 0},
      {"0::/a/b\n",
       {{"a/b/memory.max", "9000\n"},
        {"a/memory.max", "5000\n"},
        {"a/memory.current", "4000\n"},
        {"a/memory.stat", "anon 7\ninactive_file 200\nactive_file 30\n"}},
       1230},
      {"3:memory:/a\n0::/\n",
       {{"memory/a/memory.limit_in_bytes", "5000\n"},
        {"memory/a/memory.usage_in_bytes", "4000\n"},
        {"memory/a/memory.stat", "active_file 1\ntotal_active_file 30\ntotal_inactive_file 200\n"}},
       1230},
      {"3:memory:/\n", {{"memory/memory.limit_in_bytes", "9223372036854771712\n"}}, 102'400},
  };
  for (const MockSystem& system : systems) {
    const ScratchFolder root;
    system.plant(root);
    EXPECT_EQ(available_memory(root.path()), system.expected) << &system - systems;
  }
  EXPECT_FALSE(available_memory(ScratchFolder().path()));
}

TEST(Resources, PagesAreZeroedOrRefused) {
  for (const uint64_t bytes : {1, (2 << 20) + 1}) {
    const Pages pages = must(Pages::allocate(bytes));
    ASSERT_GE(pages.size(), bytes);
    EXPECT_EQ(pages.as<char>()[0] | pages.as<char>()[pages.size() - 1], 0);
  }
  must_fail(Pages::allocate(UINT64_MAX), Code::insufficient_memory);
}

// Under a sanitizer, glibc's heap is first touched here, so each try needs a process of its own.
TEST(Resources, TwoThreadsMayReleaseMemoryAtOnce) {
  const auto race = [] {
    std::atomic<int> ready = 0;
    const auto release = [&] {
      ++ready;
      while (ready < 2) continue;
      release_freed_memory();
    };
    std::thread other(release);
    release();
    other.join();
    ::_exit(0);
  };
  for (int attempt = 0; attempt < 40; ++attempt) {
    ASSERT_EXIT(race(), testing::ExitedWithCode(0), "");
  }
}

}  // namespace
}  // namespace plumb
