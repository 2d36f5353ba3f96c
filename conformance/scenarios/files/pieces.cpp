#include "conformance/scenarios/files/pieces.h"

#include <algorithm>
#include <fstream>

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"

namespace plumb {
namespace {

std::string with_fields_reversed(std::string bytes, size_t stride, size_t field_bytes) {
  for (size_t at = 0; at < bytes.size(); at += stride) {
    std::reverse(&bytes[at], &bytes[at] + field_bytes);
  }
  return bytes;
}

struct GgufSpeller {
  std::string numbers(std::string bytes, size_t width) const {
    return style.big_endian ? with_fields_reversed(std::move(bytes), width, width) : bytes;
  }
  std::string u32(uint32_t value) const { return numbers(raw(value), 4); }
  std::string u64(uint64_t value) const { return numbers(raw(value), 8); }
  std::string count(uint64_t value) const { return style.version == 1 ? u32(value) : u64(value); }
  std::string text(const std::string& value) const { return count(value.size()) + value; }

  std::string key(const std::string& name, const Value& value) const {
    std::string out = text(name) + (value.is_array ? u32(9) : "");
    out += u32(static_cast<uint32_t>(value.type)) + (value.is_array ? count(value.size()) : "");
    for (const std::string& item : value.strings) out += text(item);
    return out + numbers(value.numbers, value_type_bytes(value.type));
  }

  // For float types, Q4_0 and Q8_0, whose blocks start with their only number.
  std::string data(const StoredTensor& tensor) const {
    const TensorType& type = *tensor.type;
    if (!style.big_endian) return content_of(tensor);
    return with_fields_reversed(content_of(tensor), type.block_bytes,
                                type.quantized() ? 2 : type.block_bytes);
  }

  const GgufStyle& style;
};

}  // namespace

std::string joined(const Pieces& pieces) {
  std::string bytes;
  for (const auto& [offset, piece] : pieces) {
    bytes.resize(offset);
    bytes += piece;
  }
  return bytes;
}

void write_sparse(const std::string& path, const Pieces& pieces) {
  make_sparse_file(path);
  std::ofstream file(standard_path(path), std::ios::binary | std::ios::in);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  for (const auto& [offset, piece] : pieces) file.seekp(offset).write(piece.data(), piece.size());
  file.close();
}

std::string content_of(const StoredTensor& tensor) {
  std::string bytes(tensor.bytes.size(), '\0');
  must(tensor.source->read_at(tensor.bytes.begin, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

Pieces spell_gguf(const GgufFile& file, const GgufStyle& style) {
  const GgufSpeller spell{style};
  const size_t tensors = file.tensors.size();
  Metadata metadata = file.metadata;
  metadata.set("general.alignment", Value::of(static_cast<uint32_t>(style.alignment)));
  std::string header = "GGUF" + spell.u32(style.version) + spell.count(tensors) +
                       spell.count(metadata.entries().size() + (style.nested_key ? 1 : 0));
  if (style.nested_key) {  // [["a"], [[7]]]
    const std::string array = spell.u32(9);
    header += spell.text("nested") + array + array + spell.count(2);
    header += spell.u32(8) + spell.count(1) + spell.text("a");
    header += array + spell.count(1) + spell.u32(4) + spell.count(1) + spell.u32(7);
  }
  for (const auto& [name, value] : metadata.entries()) header += spell.key(name, value);

  std::vector<uint64_t> offsets(tensors);
  uint64_t end = 0;
  for (size_t place = 0; place < tensors; ++place) {
    const size_t i = style.reversed ? tensors - 1 - place : place;
    if (style.gaps.contains(place)) end += style.gaps.at(place);
    offsets[i] = round_up(end, style.alignment);
    end = offsets[i] + stored_bytes(*file.tensors[i].type, file.tensors[i].sizes).value();
  }
  for (size_t i = 0; i < tensors; ++i) {
    const StoredTensor& tensor = file.tensors[i];
    header += spell.text(tensor.name) + spell.u32(tensor.sizes.size());
    for (const uint64_t size : tensor.sizes) header += spell.count(size);
    header += spell.u32(tensor.type->id) + spell.u64(offsets[i]);
  }
  Pieces pieces = {{0, header}};
  for (size_t i = 0; i < tensors; ++i) {
    pieces[round_up(header.size(), style.alignment) + offsets[i]] = spell.data(file.tensors[i]);
  }
  return pieces;
}

std::string spell_ints(const std::vector<int32_t>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int32_t)};
}

Pieces spell_dllama(const std::string& header, const std::vector<StoredTensor>& tensors,
                    std::optional<uint64_t> unused_bytes) {
  Pieces pieces = {{0, header}};
  uint64_t end = header.size();
  const auto add = [&](const std::string& stem) {
    const auto tensor = std::ranges::find(tensors, stem + ".weight", &StoredTensor::name);
    if (tensor == tensors.end()) return;
    pieces[end] = content_of(*tensor);
    end += stored_bytes(*tensor->type, tensor->sizes).value();
  };
  std::vector<std::string> in_layer = {"attn_q",   "attn_k",   "attn_v", "attn_output",
                                       "ffn_gate", "ffn_down", "ffn_up"};
  if (!unused_bytes) in_layer.insert(in_layer.end(), {"attn_q_norm", "attn_k_norm"});
  in_layer.insert(unused_bytes ? in_layer.begin() : in_layer.end(), {"attn_norm", "ffn_norm"});
  add("token_embd");
  for (size_t layer = 0; layer < tensors.size(); ++layer) {
    for (const std::string& stem : in_layer) add("blk." + std::to_string(layer) + "." + stem);
  }
  add("output_norm");
  end += unused_bytes.value_or(0);
  add("output");
  return pieces;
}

}  // namespace plumb
