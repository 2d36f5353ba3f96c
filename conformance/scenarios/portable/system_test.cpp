// What engine/platform promises on every system.

#include <algorithm>
#include <thread>

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "hub/checksum.h"
#include "load/check.h"
#include "load/open_model.h"
#include "platform/cpu.h"
#include "platform/file.h"
#include "platform/memory.h"
#include "platform/output_file.h"
#include "platform/process.h"

namespace plumb {
namespace {

using Listing = std::vector<std::string>;

const std::string foreign_name = "é модель 🦙";

TEST(System, NamesAreUtf8AndBytesAreNotText) {
  const ScratchFolder folder;
  const std::string bytes("a\r\nb\n\x1A\0c", 8);
  const std::string path = folder.write(foreign_name, bytes);
  EXPECT_EQ(std::filesystem::file_size(standard_path(path)), bytes.size());
  EXPECT_EQ(list_directory(folder.path()), Listing{foreign_name});
  EXPECT_EQ(must(read_stream(path, bytes.size())), bytes);
  must_fail(read_stream(path, bytes.size() - 1), Code::limit_exceeded);
  EXPECT_TRUE(same_file(path, folder.path("./" + foreign_name)));
  EXPECT_FALSE(same_file(path, folder.write("other", bytes)));
  EXPECT_FALSE(follow_link(path));
}

TEST(System, APathMayPass260Characters) {
  const ScratchFolder folder;
  const std::string name(250, 'n');
  EXPECT_EQ(file_bytes(folder.write(name, "far")), "far");
  EXPECT_EQ(list_directory(folder.path()), Listing{name});
}

TEST(System, OnlyARegularFileOpens) {
  const ScratchFolder folder;
  const std::string file = folder.write("file", "");
  EXPECT_TRUE(is_directory(folder.path()) && path_exists(file));
  EXPECT_FALSE(is_directory(file) || path_exists(folder.path("absent")));
  must_fail(open_file(folder.path()), Code::read_failed);
  for (const char* name : {"absent", "absent/file", "file/file", "not UTF-8 \xFF"}) {
    SCOPED_TRACE(name);
    must_fail(open_file(folder.path(name)), Code::file_not_found);
  }
}

TEST(System, AnOutputReplacesAFileOnlyWhenCommitted) {
  const ScratchFolder folder;
  const std::string path = folder.write(foreign_name, "old");
  must(must(create_output(path))->write(bytes_of("abandoned")));
  const auto output = must(create_output(path));
  must(output->write(bytes_of("new")));
  EXPECT_EQ(file_bytes(path), "old");
  must(output->commit());
  EXPECT_EQ(file_bytes(path), "new");
  EXPECT_EQ(list_directory(folder.path()), Listing{foreign_name});
}

TEST(System, AReaderKeepsTheFileThatAnOutputReplaces) {
  const ScratchFolder folder;
  SourcePtr reader = must(open_file(folder.write("file", "old")));
  EXPECT_EQ(file_bytes(folder.write("file", "new")), "new");
  EXPECT_EQ(must(read_all(*reader, 3)), "old");
  reader.reset();
  EXPECT_EQ(list_directory(folder.path()), Listing{"file"});
}

TEST(System, AnOutputThatCannotSucceedFailsAtOnce) {
  const ScratchFolder folder;
  // Its lower half is a size that fits.
  must_fail(create_output(folder.path("huge"), uint64_t{1} << 60), Code::disk_full);
  for (const std::string& path : {folder.path(), folder.path("absent/out"), std::string()}) {
    SCOPED_TRACE(path);
    must_fail(create_output(path), Code::write_failed);
  }
  EXPECT_EQ(list_directory(folder.path()), Listing{});
}

TEST(System, PathsSplitAsTheStandardLibrarySplitsThem) {
  for (const char* text : {"a", "a/b", "a//b", "a/b/", "/", "/a", "/a/b", "../a", "", "hf:o/r/f",
                           R"(a\b)", R"(C:\a)", R"(C:\a\b)", R"(C:\)", "C:a", "C:/a"}) {
    const std::filesystem::path path = text;
    EXPECT_EQ(file_name(text), path.filename().string()) << text;
    EXPECT_EQ(parent_path(text), path.has_parent_path() ? path.parent_path().string() : ".")
        << text;
  }
  EXPECT_EQ(join_path("a", "b"), "a/b");
  EXPECT_EQ(join_path("a/", "b"), "a/b");
  EXPECT_EQ(join_path("", "b"), "b");
}

TEST(System, VariablesAreUtf8AndOfAnyLength) {
  const std::string value = foreign_name + std::string(1000, 'v');
  const ScopedVariable set("PLUMB_TEST_VARIABLE", value);
  EXPECT_EQ(environment_variable("PLUMB_TEST_VARIABLE"), value);
  const ScopedVariable unset("PLUMB_TEST_VARIABLE", std::nullopt);
  EXPECT_FALSE(environment_variable("PLUMB_TEST_VARIABLE"));
}

// The values are those of sha256sum and git hash-object.
TEST(System, ComputesBothKindsOfChecksum) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "abc");
  for (const std::string known :
       {"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f"}) {
    EXPECT_EQ(must(file_checksum(path, known, "file", ignore_progress)), known);
  }
}

TEST(System, KnowsItsResources) {
  constexpr size_t bytes = 32 << 20;
  const Pages pages = must(Pages::allocate(bytes));
  EXPECT_EQ(pages.as<char>()[0] | pages.as<char>()[bytes - 1], 0);
  std::fill_n(pages.as<char>(), bytes, 1);
  EXPECT_GE(peak_memory(), bytes);
  EXPECT_GE(available_memory(), bytes);
  EXPECT_LE(usable_cores(), std::thread::hardware_concurrency());
  must_fail(Pages::allocate(uint64_t{1} << 60), Code::insufficient_memory);
}

TEST(System, EveryFixtureModelPassesTheChecks) {
  const std::string models = PLUMB_FIXTURES "/models";
  const Listing names = list_directory(models);
  ASSERT_FALSE(names.empty());
  for (const std::string& name : names) {
    const Status verdict =
        first_error(examine(*must(open_model(join_path(models, name))), true).findings);
    EXPECT_TRUE(verdict.ok()) << to_text(verdict.finding());
  }
}

}  // namespace
}  // namespace plumb
