#include "conformance/scenarios/faults/folder_state.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <ranges>

#include "conformance/test_support/expect.h"
#include "platform/file.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

// Folders are made and removed thousands of times, which on a disk takes most of a sweep's time.
class ScratchInMemory final : public testing::Environment {
  void SetUp() override {
    if (::access("/dev/shm", W_OK) == 0) ::setenv("TMPDIR", "/dev/shm", 1);
  }
};

[[maybe_unused]] const auto* const in_memory =
    testing::AddGlobalTestEnvironment(new ScratchInMemory);

bool holds_entry(const FolderState& state, const std::string& path, const FolderEntry& entry) {
  const auto found = state.find(path);
  return found != state.end() && found->second == entry;
}

}  // namespace

FolderState state_of(const std::string& folder) {
  FolderState state;
  for (const auto& found : fs::recursive_directory_iterator(folder)) {
    const std::string& path = found.path().native();
    if (found.is_symlink()) {
      state[path] = {FolderEntry::Kind::link, fs::read_symlink(path)};
    } else if (found.is_directory()) {
      state[path] = {FolderEntry::Kind::folder};
    } else {
      state[path] = {FolderEntry::Kind::file, must(read_all(*must(open_file(path)), UINT32_MAX))};
    }
  }
  return state;
}

// A folder sorts before what it holds, so removing goes backwards.
void restore(const FolderState& now, const FolderState& wanted) {
  for (const auto& [path, entry] : std::views::reverse(now)) {
    if (!holds_entry(wanted, path, entry)) fs::remove(path);
  }
  for (const auto& [path, entry] : wanted) {
    if (holds_entry(now, path, entry)) continue;
    switch (entry.kind) {
      case FolderEntry::Kind::file: must(write_file(path, entry.content)); break;
      case FolderEntry::Kind::link: fs::create_symlink(entry.content, path); break;
      case FolderEntry::Kind::folder: fs::create_directory(path); break;
    }
  }
}

}  // namespace plumb
