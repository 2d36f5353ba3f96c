#include "fuzz/virtual_files.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/sizes.h"
#include "platform/file.h"

namespace plumb::fuzz {
namespace {

constexpr std::string_view marker = "\n<<<file ";
constexpr const char* root = "/virtual";

class SparseSource final : public ByteSource {
 public:
  explicit SparseSource(VirtualFile file) : file_(std::move(file)) {}

  std::string name() const override { return join_path(root, file_.name); }
  uint64_t size() const override { return std::min<uint64_t>(file_.length(), INT64_MAX); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    const uint64_t end = checked_add(offset, out.size()).value_or(UINT64_MAX);
    if (end > size()) return truncated_file(name(), size(), end, "its data");
    const auto stored =
        bytes_of(file_.bytes).subspan(std::min<uint64_t>(offset, file_.bytes.size()));
    const size_t count = std::min(stored.size(), out.size());
    std::fill(std::copy_n(stored.data(), count, out.data()), out.data() + out.size(), std::byte{});
    return {};
  }

 private:
  VirtualFile file_;
};

class VirtualTree final : public FileTree {
 public:
  explicit VirtualTree(std::vector<VirtualFile> files) {
    for (VirtualFile& file : files) {
      const SourcePtr source = source_of(std::move(file));
      files_.emplace(source->name(), source);
    }
  }

  bool has(const std::string& path) const override {
    return is_folder(path) || files_.contains(path);
  }
  bool is_folder(const std::string& path) const override { return path == root; }

  Result<SourcePtr> open(const std::string& path) const override {
    if (const auto found = files_.find(path); found != files_.end()) return found->second;
    return failure(Code::file_not_found, "there is no such file", {{"file", path}});
  }

  std::vector<std::string> list(const std::string& /*folder*/) const override {
    std::vector<std::string> names;
    names.reserve(files_.size());
    for (const auto& [path, source] : files_) names.push_back(file_name(path));
    return names;
  }

 private:
  std::map<std::string, SourcePtr> files_;
};

}  // namespace

std::vector<VirtualFile> unpack(std::string_view input) {
  std::vector<VirtualFile> files;
  for (size_t at = input.find(marker); at != std::string_view::npos;) {
    const size_t start = at + marker.size();
    at = input.find(marker, start);
    const std::string_view entry = input.substr(start, at - start);
    const size_t name_end = entry.find('\n');
    if (name_end == std::string_view::npos || entry.size() - name_end <= sizeof(uint64_t)) continue;
    VirtualFile& file = files.emplace_back();
    file.name = entry.substr(0, name_end);
    std::memcpy(&file.size, &entry[name_end + 1], sizeof(uint64_t));
    file.bytes = entry.substr(name_end + 1 + sizeof(uint64_t));
  }
  return files;
}

std::string pack(const std::vector<VirtualFile>& files) {
  std::string input;
  for (const VirtualFile& file : files) {
    input.append(marker).append(file.name).append("\n");
    input.append(reinterpret_cast<const char*>(&file.size), sizeof(file.size)).append(file.bytes);
  }
  return input;
}

SourcePtr source_of(VirtualFile file) { return std::make_shared<SparseSource>(std::move(file)); }

Location folder_of(std::vector<VirtualFile> files) {
  return {root, std::make_shared<VirtualTree>(std::move(files))};
}

}  // namespace plumb::fuzz
