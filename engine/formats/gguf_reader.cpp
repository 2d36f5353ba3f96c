#include "formats/gguf_reader.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "base/reader.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "formats/sniff.h"

namespace plumb {
namespace {

class GgufParser {
 public:
  explicit GgufParser(const SourcePtr& source)
      : source_(source), in_(*source, limits::header_bytes) {}

  Result<GgufFile> parse() {
    GgufFile file{.name = source_->name()};
    file.version = TRY(version());
    const auto tensor_count = TRY(in_.number<uint64_t>("the header"));
    const auto key_count = TRY(in_.number<uint64_t>("the header"));
    TRY(in_.expect(tensor_count, limits::tensors, 0, "the tensor list"));
    TRY(in_.expect(key_count, limits::metadata_keys, 0, "the key list"));

    for (uint64_t i = 0; i < key_count; ++i) TRY(key(file.metadata));
    const uint64_t alignment = TRY(alignment_of(file.metadata));
    for (uint64_t i = 0; i < tensor_count; ++i) file.tensors.push_back(TRY(tensor(alignment)));

    const uint64_t data_start = round_up(in_.offset(), alignment);
    for (StoredTensor& tensor : file.tensors) {
      tensor.bytes = {data_start + tensor.bytes.begin, data_start + tensor.bytes.end};
    }
    TRY(check_layout(file.tensors));
    return file;
  }

 private:
  // No file system holds more, and sums of two such sizes cannot overflow.
  static constexpr uint64_t largest_size = uint64_t{1} << 62;

  Result<uint32_t> version() {
    const uint64_t present = std::min<uint64_t>(gguf::magic.size(), source_->size());
    const std::string magic = TRY(in_.bytes(present, present, "the header"));
    if (magic.empty() || !gguf::magic.starts_with(magic)) return not_a_model(*source_);
    const auto version = TRY(in_.number<uint32_t>("the header"));
    if (version == gguf::version) return version;
    const bool big_endian = version != 0 && (version & 0xFFFF) == 0;
    return failure(Code::unsupported_version,
                   big_endian ? "this GGUF file is big-endian" : "this GGUF version is not read",
                   {{"file", source_->name()},
                    {"version", big_endian ? __builtin_bswap32(version) : version},
                    {"supported_version", gguf::version}});
  }

  Result<std::string> string(std::string_view what) {
    const auto length = TRY(in_.number<uint64_t>(what));
    return in_.bytes(length, limits::string_bytes, what);
  }

  Status key(Metadata& metadata) {
    std::string name = TRY(string("a key's name"));
    if (name.empty()) return bad_key(name, "a key has no name");
    if (metadata.find(name) != nullptr) return bad_key(name, "a key occurs twice");
    const std::string what = fmt::format("key {}", shortened(name, 100));

    Value value;
    auto type_id = TRY(in_.number<uint32_t>(what));
    uint64_t count = 1;
    if (type_id == gguf::array_type) {
      value.is_array = true;
      type_id = TRY(in_.number<uint32_t>(what));
      count = TRY(in_.number<uint64_t>(what));
    }
    if (type_id == gguf::array_type) return bad_key(name, "a key holds an array of arrays");
    const auto type = value_type_from_id(type_id);
    if (!type) return bad_key(name, fmt::format("a key has the unknown value type {}", type_id));
    value.type = *type;

    const size_t width = value_type_bytes(value.type);
    TRY(in_.expect(count, limits::array_items, width != 0 ? width : sizeof(uint64_t), what));
    if (value.type == ValueType::string) {
      value.strings.reserve(count);
      for (uint64_t i = 0; i < count; ++i) value.strings.push_back(TRY(string(what)));
    } else {
      value.numbers = TRY(in_.bytes(count * width, limits::header_bytes, what));
    }
    metadata.set(std::move(name), std::move(value));
    return {};
  }

  Result<uint64_t> alignment_of(const Metadata& metadata) const {
    const Value* value = metadata.find(gguf::alignment_key);
    if (value == nullptr) return gguf::default_alignment;
    const int64_t alignment = value->is_array ? 0 : value->integer().value_or(0);
    if (alignment > 0 && alignment <= UINT32_MAX) return alignment;
    return bad_key(gguf::alignment_key, "the alignment is not a positive 32-bit integer");
  }

  // Its byte range counts from the start of the data.
  Result<StoredTensor> tensor(uint64_t alignment) {
    constexpr std::string_view what = "the tensor list";
    StoredTensor tensor{.source = source_};
    tensor.name = TRY(string("a tensor's name"));
    const auto dimensions = TRY(in_.number<uint32_t>(what));
    TRY(in_.expect(dimensions, limits::tensor_dimensions, sizeof(uint64_t), "a tensor's shape"));
    for (uint32_t i = 0; i < dimensions; ++i)
      tensor.sizes.push_back(TRY(in_.number<uint64_t>(what)));
    const auto type_id = TRY(in_.number<uint32_t>(what));
    const auto offset = TRY(in_.number<uint64_t>(what));

    const auto fault = [&](Code code, std::string message, std::string name, Json value) {
      return failure(code, std::move(message),
                     {{"file", source_->name()},
                      {"tensor", tensor.name},
                      {std::move(name), std::move(value)}});
    };
    tensor.type = find_tensor_type(type_id);
    if (tensor.type == nullptr) {
      return fault(Code::unsupported_tensor_type, "a tensor has an unknown type", "type", type_id);
    }
    const TensorType& type = *tensor.type;
    tensor.type_name = type.name;
    if ((tensor.sizes.empty() ? 1 : tensor.sizes[0]) % type.block_elements != 0) {
      return fault(Code::shape_mismatch,
                   fmt::format("a tensor's rows are not whole {} blocks", type.name), "shape",
                   Json::list(tensor.sizes));
    }
    const auto elements = element_count(tensor.sizes);
    const auto bytes =
        elements ? checked_multiply(*elements / type.block_elements, type.block_bytes) : elements;
    if (!bytes || *bytes > largest_size) {
      return fault(Code::limit_exceeded, "a tensor is larger than any file", "shape",
                   Json::list(tensor.sizes));
    }
    if (offset > largest_size) {
      return fault(Code::bad_offset, "a tensor starts beyond any file", "offset", offset);
    }
    if (offset % alignment != 0) {
      return fault(Code::bad_offset,
                   fmt::format("a tensor's offset is not a multiple of {}", alignment), "offset",
                   offset);
    }
    tensor.bytes = {offset, offset + *bytes};
    return tensor;
  }

  Finding bad_key(std::string_view name, std::string message) const {
    return failure(Code::bad_metadata, std::move(message),
                   {{"file", source_->name()}, {"key", name}, {"offset", in_.offset()}});
  }

  const SourcePtr& source_;
  Reader in_;
};

}  // namespace

Result<GgufFile> read_gguf(const SourcePtr& source) { return GgufParser(source).parse(); }

}  // namespace plumb
