#include "formats/gguf_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "base/reader.h"
#include "base/strings.h"
#include "formats/big_endian.h"
#include "formats/gguf.h"
#include "formats/gguf_layout.h"
#include "formats/header_damage.h"
#include "formats/sniff.h"

namespace plumb {
namespace {

class GgufParser {
 public:
  explicit GgufParser(const SourcePtr& source)
      : source_(source), in_(*source, limits::header_bytes) {}

  Result<GgufFile> parse() {
    Result<GgufFile> file = read_header();
    if (!file.ok()) return real_cause(*source_, file.finding(), odd_zero_);
    blame_text_mode(*source_, file->faults);
    return file;
  }

 private:
  Result<GgufFile> read_header() {
    TRY(read_version());
    GgufFile file{source_->name(), version_, big_endian_};
    const uint64_t tensor_count = TRY(count("the header"));
    const uint64_t key_count = TRY(count("the header"));
    TRY(in_.expect(tensor_count, limits::tensors, 0, "the tensor list"));
    TRY(in_.expect(key_count, limits::metadata_keys, 0, "the key list"));

    for (uint64_t i = 0; i < key_count; ++i) TRY(key(file.metadata));
    file.alignment = TRY(alignment_of(file.metadata));
    TensorTally tally;
    for (uint64_t i = 0; i < tensor_count; ++i) {
      file.tensors.push_back(TRY(tensor(file.faults)));
      TRY(tally.add({&file.tensors.back(), 1}));
    }

    file.data_start = round_up(in_.offset(), file.alignment);
    for (StoredTensor& tensor : file.tensors) {
      tensor.bytes = {file.data_start + tensor.bytes.begin, file.data_start + tensor.bytes.end};
    }
    examine_layout(file, *source_);
    for (StoredTensor& tensor : file.tensors) {
      if (big_endian_ && tensor.type != nullptr) tensor.source = as_little_endian(tensor);
    }
    return file;
  }

  struct Key {
    std::string_view name;
    std::string what;  // For findings.
  };

  Status read_version() {
    const uint64_t present = std::min<uint64_t>(gguf::magic.size(), source_->size());
    const std::string magic = TRY(in_.bytes(present, present, "the header"));
    if (magic.empty() || !gguf::magic.starts_with(magic)) return not_a_model(*source_);
    version_ = TRY(in_.number<uint32_t>("the header"));
    // No flag gives the byte order, but versions are small numbers.
    big_endian_ = version_ != 0 && (version_ & 0xFFFF) == 0;
    if (big_endian_) version_ = __builtin_bswap32(version_);
    if (version_ >= 1 && version_ <= gguf::version) return {};
    if (version_ == 0) note_zero_before(in_.offset());
    return failure(
        Code::unsupported_version, "this GGUF version is not read",
        {{"file", source_->name()}, {"version", version_}, {"supported_version", gguf::version}});
  }

  Result<uint32_t> u32(std::string_view what) {
    const auto value = TRY(in_.number<uint32_t>(what));
    return big_endian_ ? __builtin_bswap32(value) : value;
  }

  Result<uint64_t> u64(std::string_view what) {
    const auto value = TRY(in_.number<uint64_t>(what));
    return big_endian_ ? __builtin_bswap64(value) : value;
  }

  // Counts, lengths and sizes were widened after version 1.
  uint64_t count_bytes() const { return version_ == 1 ? sizeof(uint32_t) : sizeof(uint64_t); }

  Result<uint64_t> count(std::string_view what) {
    if (version_ == 1) return TRY(u32(what));
    return u64(what);
  }

  Result<std::string> string(std::string_view what, uint64_t length_limit) {
    const uint64_t length = TRY(count(what));
    note_string(in_.offset(), length);
    return in_.bytes(length, length_limit, what);
  }

  // Zeros read as empty strings, so parsing may fail far beyond them.
  void note_string(uint64_t offset, uint64_t length) {
    empty_strings_ = length == 0 ? empty_strings_ + 1 : 0;
    if (empty_strings_ > 1) note_zero_before(offset);
  }

  void note_zero_before(uint64_t offset) { odd_zero_ = odd_zero_.value_or(offset - 1); }

  void take_buffered_strings(uint64_t most, std::vector<std::string>& strings) {
    const size_t known = strings.size();
    uint64_t offset = in_.offset();
    in_.take_buffered_strings(most, limits::string_bytes, strings);
    for (const std::string& taken : std::span(strings).subspan(known)) {
      note_string(offset + sizeof(uint64_t), taken.size());
      offset += sizeof(uint64_t) + taken.size();
    }
  }

  Status key(Metadata& metadata) {
    std::string name = TRY(string("a key's name", limits::name_bytes));
    if (name.empty()) {
      note_zero_before(in_.offset());
      return bad_key(name, "a key has no name");
    }
    if (metadata.find(name) != nullptr) return bad_key(name, "a key occurs twice");
    const Key key{name, fmt::format("key {}", shortened(name, 100))};
    const ValueType type = TRY(value_type(key));
    Value value = TRY(type == ValueType::array ? array(key, 1) : items(key, type, 1));
    metadata.set(std::move(name), std::move(value));
    return {};
  }

  Result<ValueType> value_type(const Key& key) {
    const uint32_t id = TRY(u32(key.what));
    if (const auto type = value_type_from_id(id)) return *type;
    return bad_key(key.name, fmt::format("a key has the unknown value type {}", id));
  }

  Result<Value> array(const Key& key, uint64_t depth) {
    TRY(in_.expect(depth, limits::array_depth, 0, key.what));
    const ValueType type = TRY(value_type(key));
    const uint64_t length = TRY(count(key.what));
    const size_t width = value_type_bytes(type);
    TRY(in_.expect(length, limits::array_items, width != 0 ? width : count_bytes(), key.what));
    if (width == 0) {  // An inner array counts as a string.
      strings_ += length;
      TRY(in_.expect(strings_, limits::header_strings, 0, "all arrays of strings together"));
    }
    if (type == ValueType::array) {
      for (uint64_t i = 0; i < length; ++i) TRY(array(key, depth + 1));
      return Value{type, true};
    }
    Value value = TRY(items(key, type, length));
    value.is_array = true;
    return value;
  }

  Result<Value> items(const Key& key, ValueType type, uint64_t length) {
    Value value{type};
    if (type == ValueType::string) {
      value.strings.reserve(length);
      while (value.strings.size() < length) {
        value.strings.push_back(TRY(string(key.what, limits::string_bytes)));
        if (version_ == 1 || big_endian_) continue;
        take_buffered_strings(length - value.strings.size(), value.strings);
      }
      return value;
    }
    const size_t width = value_type_bytes(type);
    value.numbers = TRY(in_.bytes(length * width, limits::header_bytes, key.what));
    for (uint64_t i = 0; big_endian_ && i < length; ++i) {
      std::ranges::reverse(std::span(value.numbers).subspan(i * width, width));
    }
    return value;
  }

  Result<uint64_t> alignment_of(const Metadata& metadata) const {
    const Value* value = metadata.find(gguf::alignment_key);
    if (value == nullptr) return gguf::default_alignment;
    const int64_t alignment = value->is_array ? 0 : value->integer().value_or(0);
    if (alignment > 0 && alignment <= UINT32_MAX) return alignment;
    return bad_key(gguf::alignment_key, "the alignment is not a positive 32-bit integer");
  }

  // Its byte range counts from the start of the data.
  Result<StoredTensor> tensor(Findings& faults) {
    constexpr std::string_view what = "the tensor list";
    StoredTensor tensor{.source = source_};
    tensor.name = TRY(string("a tensor's name", limits::name_bytes));
    if (tensor.name.empty()) note_zero_before(in_.offset());
    if (empty_strings_ > 1 && tensor.name.empty()) {
      return failure(Code::bad_metadata, "tensors have no names",
                     {{"file", source_->name()}, {"offset", in_.offset()}});
    }
    const uint32_t dimensions = TRY(u32(what));
    TRY(in_.expect(dimensions, limits::tensor_dimensions, count_bytes(), "a tensor's shape"));
    for (uint32_t i = 0; i < dimensions; ++i) tensor.sizes.push_back(TRY(count(what)));
    const uint32_t type_id = TRY(u32(what));
    const uint64_t offset = TRY(u64(what));

    const auto fault = [&](Code code, std::string message, std::string name, Json value) {
      return failure(code, std::move(message),
                     {{"file", source_->name()},
                      {"tensor", tensor.name},
                      {std::move(name), std::move(value)}});
    };
    if (offset > gguf::largest_size) {
      return fault(Code::bad_offset, "a tensor starts beyond any file", "offset", offset);
    }
    tensor.bytes = {offset, offset};
    tensor.type_id = type_id;
    tensor.type = find_tensor_type(type_id);
    tensor.type_name =
        tensor.type != nullptr ? std::string(tensor.type->name) : fmt::format("type {}", type_id);
    if (tensor.type == nullptr) return tensor;

    if ((tensor.sizes.empty() ? 1 : tensor.sizes[0]) % tensor.type->block_elements != 0) {
      if (faults.empty()) {
        faults.push_back(
            fault(Code::shape_mismatch,
                  fmt::format("a tensor's rows are not whole {} blocks", tensor.type_name), "shape",
                  Json::list(tensor.sizes)));
      }
      tensor.type = nullptr;
      tensor.faulty = true;
      return tensor;
    }
    const auto bytes = stored_bytes(*tensor.type, tensor.sizes);
    if (!bytes || *bytes > gguf::largest_size) {
      return fault(Code::limit_exceeded, "a tensor is larger than any file", "shape",
                   Json::list(tensor.sizes));
    }
    tensor.bytes.end += *bytes;
    return tensor;
  }

  Finding bad_key(std::string_view name, std::string message) const {
    return failure(Code::bad_metadata, std::move(message),
                   {{"file", source_->name()}, {"key", name}, {"offset", in_.offset()}});
  }

  const SourcePtr& source_;
  Reader in_;
  uint32_t version_ = 0;
  bool big_endian_ = false;
  uint64_t strings_ = 0;
  uint64_t empty_strings_ = 0;  // In a row, up to here.
  std::optional<uint64_t> odd_zero_;
};

}  // namespace

Result<GgufFile> examine_gguf(const SourcePtr& source) { return GgufParser(source).parse(); }

Result<GgufFile> read_gguf(const SourcePtr& source) {
  GgufFile file = TRY(examine_gguf(source));
  TRY(first_error(file.faults));
  return file;
}

}  // namespace plumb
