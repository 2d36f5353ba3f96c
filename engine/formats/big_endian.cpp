#include "formats/big_endian.h"

#include <algorithm>

namespace plumb {
namespace {

class SwappedTensor final : public ByteSource {
 public:
  explicit SwappedTensor(const StoredTensor& tensor)
      : file_(tensor.source), type_(*tensor.type), bytes_(tensor.bytes) {}

  std::string name() const override { return file_->name(); }
  uint64_t size() const override { return file_->size(); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    TRY(file_->read_at(offset, out));
    const uint64_t end = std::min(offset + out.size(), bytes_.end);
    for (uint64_t at = std::max(offset, bytes_.begin); at < end;) {
      const std::span<std::byte> rest = out.subspan(at - offset, end - at);
      const uint64_t skipped = (at - bytes_.begin) % type_.block_bytes;
      if (skipped != 0 || rest.size() < type_.block_bytes) {
        at += TRY(read_cut_block(at - skipped, skipped, rest));
      } else {
        const uint64_t whole = rest.size() - rest.size() % type_.block_bytes;
        swap_byte_order(type_, rest.first(whole));
        at += whole;
      }
    }
    return {};
  }

 private:
  // Returns how many bytes of `out` it filled.
  Result<uint64_t> read_cut_block(uint64_t start, uint64_t skipped,
                                  std::span<std::byte> out) const {
    std::vector<std::byte> block(type_.block_bytes);
    TRY(file_->read_at(start, block));
    swap_byte_order(type_, block);
    const uint64_t count = std::min<uint64_t>(block.size() - skipped, out.size());
    std::copy_n(&block[skipped], count, out.data());
    return count;
  }

  SourcePtr file_;
  const TensorType& type_;
  Range bytes_;
};

}  // namespace

SourcePtr as_little_endian(const StoredTensor& tensor) {
  if (!tensor.type->swappable()) return tensor.source;
  return std::make_shared<SwappedTensor>(tensor);
}

}  // namespace plumb
