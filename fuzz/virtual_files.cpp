#include "fuzz/virtual_files.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>

#include "base/sizes.h"
#include "platform/file.h"

namespace plumb::fuzz {
namespace {

constexpr std::string_view marker = "\n<<<file ";
constexpr const char* root = "/virtual";
constexpr uint64_t longest = INT64_MAX;
constexpr uint64_t most_zeros = 256 << 10;  // In one read.
constexpr uint64_t most_read = 2 << 20;

using Numbers = std::array<uint64_t, 5>;

class SparseSource final : public ByteSource {
 public:
  explicit SparseSource(VirtualFile file) : file_(std::move(file)) {}

  std::string name() const override { return join_path(root, file_.name); }
  uint64_t size() const override { return file_.length(); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    const uint64_t end = checked_add(offset, out.size()).value_or(UINT64_MAX);
    if (end > size()) return truncated_file(name(), size(), end, "its data");
    const bool slow = out.size() > file_.bytes.size() + most_zeros || bytes_read_ > most_read;
    if (++reads_ == file_.failing_read || (slow && !file_.thorough)) {
      return failure(Code::read_failed, "the disk failed", {{"file", name()}, {"offset", offset}});
    }
    bytes_read_ += out.size();
    const std::span<const std::byte> stored = bytes_of(file_.bytes);
    const size_t before = std::min<uint64_t>(file_.hole_at, stored.size());
    std::ranges::fill(out, std::byte{});
    overlay(stored.first(before), 0, out, offset);
    overlay(stored.subspan(before), before + std::min(file_.hole_bytes, longest), out, offset);
    return {};
  }

 private:
  static void overlay(std::span<const std::byte> piece, uint64_t piece_at, std::span<std::byte> out,
                      uint64_t out_at) {
    const uint64_t begin = std::max(piece_at, out_at);
    const uint64_t end = std::min(piece_at + piece.size(), out_at + out.size());
    if (begin < end) std::copy_n(&piece[begin - piece_at], end - begin, &out[begin - out_at]);
  }

  VirtualFile file_;
  mutable std::atomic<uint64_t> reads_ = 0;
  mutable std::atomic<uint64_t> bytes_read_ = 0;
};

class VirtualTree final : public FileTree {
 public:
  explicit VirtualTree(Files files) {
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

uint64_t VirtualFile::length() const {
  return std::min(size != 0 ? size : bytes.size() + std::min(hole_bytes, longest), longest);
}

Files unpack(std::string_view input) {
  Files files;
  for (size_t at = input.find(marker); at != std::string_view::npos;) {
    const size_t start = at + marker.size();
    at = input.find(marker, start);
    const std::string_view entry = input.substr(start, at - start);
    const size_t name_end = entry.find('\n');
    if (name_end == std::string_view::npos || entry.size() - name_end <= sizeof(Numbers)) continue;
    Numbers numbers;
    std::memcpy(numbers.data(), &entry[name_end + 1], sizeof(numbers));
    files.push_back({std::string(entry.substr(0, name_end)),
                     std::string(entry.substr(name_end + 1 + sizeof(numbers))), numbers[0],
                     numbers[1], numbers[2], numbers[3], numbers[4] == 1});
  }
  return files;
}

std::string pack(const Files& files) {
  std::string input;
  for (const VirtualFile& file : files) {
    input.append(marker).append(file.name).append("\n");
    const Numbers numbers = {file.size, file.hole_at, file.hole_bytes, file.failing_read,
                             file.thorough ? 1U : 0U};
    input.append(reinterpret_cast<const char*>(numbers.data()), sizeof(numbers)).append(file.bytes);
  }
  return input;
}

SourcePtr source_of(VirtualFile file) { return std::make_shared<SparseSource>(std::move(file)); }

Location folder_of(Files files) { return {root, std::make_shared<VirtualTree>(std::move(files))}; }

}  // namespace plumb::fuzz
