#include "tokenizer/vocab/protobuf.h"

#include <cstring>

namespace plumb {

Finding ProtobufMessage::malformed(std::string_view reason) const {
  return failure(Code::bad_tokenizer, "the file is not a whole SentencePiece model",
                 {{"file", file_}, {"reason", reason}},
                 "download it again, or put the model's tokenizer.json beside it");
}

Result<uint64_t> ProtobufMessage::varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return malformed("a number does not end");
}

Result<std::string_view> ProtobufMessage::take(uint64_t count) {
  if (count > rest_.size()) return malformed("a field runs past the end");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

Result<ProtobufMessage::Field> ProtobufMessage::next() {
  enum WireType : uint8_t { variable = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };
  const uint64_t tag = TRY(varint());
  const uint64_t type = tag & 7;
  Field field{.number = tag >> 3};
  if (type == variable) {
    field.value = TRY(varint());
  } else if (type == delimited) {
    field.bytes = TRY(take(TRY(varint())));
  } else if (type == fixed32 || type == fixed64) {
    const std::string_view bits = TRY(take(type == fixed32 ? 4 : 8));
    std::memcpy(&field.value, bits.data(), bits.size());
  } else {
    return malformed("a field has an unknown type");
  }
  return field;
}

}  // namespace plumb
