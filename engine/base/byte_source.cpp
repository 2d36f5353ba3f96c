#include "base/byte_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/sizes.h"

namespace plumb {
namespace {

class MemorySource final : public ByteSource {
 public:
  MemorySource(std::string name, std::string bytes)
      : name_(std::move(name)), bytes_(std::move(bytes)) {}

  std::string name() const override { return name_; }
  uint64_t size() const override { return bytes_.size(); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    const uint64_t end = checked_add(offset, out.size()).value_or(UINT64_MAX);
    if (end > size()) return truncated_file(name_, size(), end, "its data");
    std::copy_n(bytes_of(bytes_).data() + offset, out.size(), out.data());
    return {};
  }

 private:
  std::string name_;
  std::string bytes_;
};

}  // namespace

SourcePtr memory_source(std::string name, std::string bytes) {
  return std::make_shared<MemorySource>(std::move(name), std::move(bytes));
}

Result<std::string> read_all(const ByteSource& source, uint64_t limit) {
  if (source.size() > limit) {
    return failure(Code::limit_exceeded, "the file is too large for its kind",
                   {{"file", source.name()}, {"file_bytes", source.size()}, {"limit", limit}});
  }
  std::string bytes(source.size(), '\0');
  TRY(source.read_at(0, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

}  // namespace plumb
