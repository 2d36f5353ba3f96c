#include "fuzz/gguf_sketch.h"

#include <algorithm>
#include <cstring>

#include "formats/gguf.h"

namespace plumb::fuzz {
namespace {

std::string each_reversed(std::string numbers, size_t width) {
  for (size_t at = 0; width != 0 && at + width <= numbers.size(); at += width) {
    std::reverse(&numbers[at], &numbers[at] + width);
  }
  return numbers;
}

// After the first field that is not there, `sound` is false and every field reads as 0.
struct SketchReader {
  std::string bytes(uint64_t count) {
    sound &= count <= rest.size();
    if (!sound) return {};
    std::string taken(rest.substr(0, count));
    rest.remove_prefix(count);
    return taken;
  }
  uint64_t number(size_t width) {
    const std::string raw = each_reversed(bytes(width), sketch.big_endian ? width : 0);
    uint64_t value = 0;
    std::memcpy(&value, raw.data(), raw.size());
    return value;
  }
  uint32_t word() { return static_cast<uint32_t>(number(4)); }
  uint64_t size() { return number(sketch.version == 1 ? 4 : 8); }
  uint64_t count() {
    const uint64_t value = size();
    sound &= value <= rest.size();
    return sound ? value : 0;
  }
  ValueType type() {
    const uint32_t id = word();
    sound &= id <= static_cast<uint32_t>(ValueType::f64);
    return static_cast<ValueType>(sound ? id : 0);
  }
  Value value(ValueType stated, int depth = 0) {
    const bool is_array = stated == ValueType::array;
    Value result{is_array ? type() : stated, is_array};
    const uint64_t length = is_array ? count() : 1;
    const size_t width = value_type_bytes(result.type);
    result.numbers = each_reversed(bytes(length * width), sketch.big_endian ? width : 0);
    sound &= depth < 4;
    for (uint64_t i = 0; width == 0 && sound && i < length; ++i) {
      if (result.type == ValueType::array) value(result.type, depth + 1);
      if (result.type == ValueType::string) result.strings.push_back(bytes(count()));
    }
    return result;
  }

  const GgufSketch& sketch;
  std::string_view rest;
  bool sound = true;
};

struct SketchWriter {
  void number(uint64_t value, size_t width) {
    fields.push_back({out.size(), out.size() + width});
    out += each_reversed({reinterpret_cast<const char*>(&value), width},
                         sketch.big_endian ? width : 0);
  }
  void size(uint64_t value) { number(value, sketch.version == 1 ? 4 : 8); }
  void text(const std::string& value) {
    size(value.size());
    out += value;
  }
  void value(const Value& item) {
    if (item.is_array) number(gguf::array_type, 4);
    number(static_cast<uint32_t>(item.type), 4);
    if (item.type == ValueType::array) {
      size(1);
      number(static_cast<uint32_t>(ValueType::u32), 4);
      size(1);
      number(7, 4);
      return;
    }
    if (item.is_array) size(item.size());
    out += each_reversed(item.numbers, sketch.big_endian ? value_type_bytes(item.type) : 0);
    // A vocabulary's lengths would crowd out the other fields.
    const size_t kept = fields.size() + std::min<size_t>(item.strings.size(), 3);
    for (const std::string& each : item.strings) text(each);
    fields.resize(kept);
  }

  const GgufSketch& sketch;
  std::string out = std::string(gguf::magic);
  std::vector<Range> fields = {};
};

}  // namespace

std::optional<GgufSketch> GgufSketch::of(const VirtualFile& file) {
  GgufSketch sketch;
  // Trailing zeros of the header may have been left to the hole.
  const std::string bytes = file.bytes + std::string(32, '\0');
  SketchReader in{sketch, bytes};
  if (in.bytes(4) != gguf::magic) return std::nullopt;
  sketch.big_endian = bytes[4] == 0;
  sketch.version = in.word();
  const uint64_t tensors = in.count();
  for (uint64_t keys = in.count(); in.sound && keys > 0; --keys) {
    std::string name = in.bytes(in.count());
    sketch.keys.push_back({std::move(name), in.value(in.type())});
  }
  while (in.sound && sketch.tensors.size() < tensors) {
    Tensor& tensor = sketch.tensors.emplace_back(Tensor{in.bytes(in.count())});
    for (uint32_t axes = in.word(); in.sound && axes > 0; --axes) tensor.sizes.push_back(in.size());
    tensor.type = in.word();
    tensor.offset = in.number(8);
  }
  if (!in.sound) return std::nullopt;
  const uint64_t data_start = round_up(bytes.size() - in.rest.size(), sketch.alignment());
  sketch.data = file.bytes.substr(std::min<uint64_t>(data_start, file.bytes.size()));
  sketch.data_bytes = file.length() - std::min(data_start, file.length());
  return sketch;
}

std::vector<Range> GgufSketch::write_to(VirtualFile& file) const {
  SketchWriter out{*this};
  out.number(version, 4);
  out.size(tensors.size());
  out.size(keys.size());
  for (const auto& [name, value] : keys) {
    out.text(name);
    out.value(value);
  }
  for (const Tensor& tensor : tensors) {
    out.text(tensor.name);
    out.number(tensor.sizes.size(), 4);
    for (const uint64_t size : tensor.sizes) out.size(size);
    out.number(tensor.type, 4);
    out.number(tensor.offset, 8);
  }
  out.out.resize(round_up(out.out.size(), alignment()));
  file.size = out.out.size() + data_bytes;
  file.bytes = out.out + data;
  return std::move(out.fields);
}

uint64_t GgufSketch::alignment() const {
  const auto key = std::ranges::find(keys, gguf::alignment_key, &Metadata::Entry::key);
  const int64_t stated = key == keys.end() ? 0 : key->value.integer().value_or(0);
  return stated > 0 && stated <= 4096 ? stated : gguf::default_alignment;
}

}  // namespace plumb::fuzz
