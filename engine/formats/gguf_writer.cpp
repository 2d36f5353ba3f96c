#include "formats/gguf_writer.h"

#include "base/sizes.h"
#include "formats/gguf.h"
#include "formats/stored_tensor.h"

namespace plumb {
namespace {

uint64_t padded(uint64_t bytes) { return round_up(bytes, gguf::default_alignment); }

template <class T>
void put(std::string& out, std::type_identity_t<T> number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void put_string(std::string& out, std::string_view text) {
  put<uint64_t>(out, text.size());
  out += text;
}

void put_value(std::string& out, const Value& value) {
  if (value.is_array) put<uint32_t>(out, gguf::array_type);
  put<uint32_t>(out, static_cast<uint32_t>(value.type));
  if (value.is_array) put<uint64_t>(out, value.size());
  out += value.numbers;
  for (const std::string& text : value.strings) put_string(out, text);
}

std::string header(const Metadata& metadata, std::span<const OutgoingTensor> tensors) {
  std::string out(gguf::magic);
  put<uint32_t>(out, gguf::version);
  put<uint64_t>(out, tensors.size());
  put<uint64_t>(out, metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) {
    put_string(out, key);
    if (key == gguf::alignment_key) {
      put_value(out, Value::of(uint32_t{gguf::default_alignment}));
    } else {
      put_value(out, value);
    }
  }
  uint64_t offset = 0;
  for (const OutgoingTensor& tensor : tensors) {
    put_string(out, tensor.name);
    put<uint32_t>(out, static_cast<uint32_t>(tensor.sizes.size()));
    for (const uint64_t size : tensor.sizes) put<uint64_t>(out, size);
    put<uint32_t>(out, tensor.type->id);
    put<uint64_t>(out, offset);
    offset += padded(tensor.bytes());
  }
  out.resize(padded(out.size()));
  return out;
}

}  // namespace

uint64_t OutgoingTensor::bytes() const { return stored_bytes(*type, sizes).value(); }

uint64_t gguf_bytes(const Metadata& metadata, std::span<const OutgoingTensor> tensors) {
  uint64_t total = header(metadata, tensors).size();
  for (const OutgoingTensor& tensor : tensors) total += padded(tensor.bytes());
  return total;
}

Status write_gguf(ByteSink& out, const Metadata& metadata,
                  std::span<const OutgoingTensor> tensors) {
  TRY(out.write(bytes_of(header(metadata, tensors))));
  for (const OutgoingTensor& tensor : tensors) {
    TRY(tensor.write(out));
    TRY(out.write(bytes_of(std::string(padded(tensor.bytes()) - tensor.bytes(), '\0'))));
  }
  return {};
}

}  // namespace plumb
