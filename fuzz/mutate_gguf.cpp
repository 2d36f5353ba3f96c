#include <algorithm>
#include <cstring>
#include <utility>

#include "formats/stored_tensor.h"
#include "fuzz/gguf_sketch.h"
#include "fuzz/mutate.h"

namespace plumb::fuzz {
namespace {

std::string number_bytes(ValueType type, uint64_t whole, Dice& dice) {
  const double real = dice.one_in(2) ? dice.real() : static_cast<double>(whole);
  if (type == ValueType::f32) whole = std::bit_cast<uint32_t>(static_cast<float>(real));
  if (type == ValueType::f64) whole = std::bit_cast<uint64_t>(real);
  return {reinterpret_cast<const char*>(&whole), value_type_bytes(type)};
}

Value any_value(uint64_t near, Dice& dice) {
  constexpr ValueType usual[] = {ValueType::u32, ValueType::f32, ValueType::string,
                                 ValueType::boolean};
  Value value{dice.one_in(2) ? dice.pick(usual) : static_cast<ValueType>(dice.below(13))};
  value.is_array = value.type == ValueType::array || dice.one_in(4);
  for (uint64_t count = value.is_array ? dice.below(4) : 1; count > 0; --count) {
    if (value.type == ValueType::string) value.strings.push_back(dice.word());
    value.numbers += number_bytes(value.type, dice.one_in(2) ? near : dice.moved(near), dice);
  }
  return value;
}

void change_item(Value& value, Dice& dice) {
  if (value.size() == 0) return;
  const size_t index = dice.below(value.size());
  const size_t width = value_type_bytes(value.type);
  if (value.is_array && dice.one_in(3)) {
    const size_t count = dice.one_in(2) ? index : value.size() + 1;
    value.type == ValueType::string ? value.strings.resize(count)
                                    : value.numbers.resize(count * width);
  } else if (value.type == ValueType::string) {
    value.strings[index] = dice.one_in(2) ? dice.word() : dice.pick(value.strings) + dice.word();
  } else {
    const uint64_t moved = dice.moved(value.integer(index).value_or(1));
    value.numbers.replace(index * width, width, number_bytes(value.type, moved, dice));
  }
}

// Most keys are a word after the start of another key, such as "llama.".
std::string any_key_name(const GgufSketch& sketch, Dice& dice) {
  if (sketch.keys.empty() || dice.one_in(3)) return dice.word();
  const std::string& other = dice.pick(sketch.keys).key;
  return other.substr(0, other.find('.')) + "." + dice.word();
}

// Hybrids give some settings layer by layer, and 0 for a layer of another kind.
void list_by_layer(const GgufSketch& sketch, Value& value, Dice& dice) {
  const auto count = std::ranges::find_if(
      sketch.keys, [](const auto& entry) { return entry.key.ends_with(".block_count"); });
  if (count == sketch.keys.end() || value.is_array || value.numbers.empty()) return;
  const int64_t layers = std::clamp<int64_t>(count->value.integer().value_or(1), 1, 64);
  const std::string item = std::exchange(value.numbers, {});
  value.is_array = true;
  for (int64_t layer = 0; layer < layers; ++layer)
    value.numbers += dice.one_in(4) ? std::string(item.size(), '\0') : item;
}

template <class Item>
void drop_or_repeat(std::vector<Item>& items, Dice& dice) {
  const auto at = items.begin() + static_cast<ptrdiff_t>(dice.below(items.size()));
  dice.one_in(4) ? items.insert(at, Item(*at)) : items.erase(at);
}

void change_keys(GgufSketch& sketch, Dice& dice) {
  if (sketch.keys.empty() || dice.one_in(3)) {
    sketch.keys.push_back({any_key_name(sketch, dice), any_value(dice.below(65), dice)});
    return;
  }
  Value& value = dice.pick(sketch.keys).value;
  switch (dice.below(5)) {
    case 0: drop_or_repeat(sketch.keys, dice); break;
    case 1: value = any_value(value.integer().value_or(1), dice); break;
    case 2: list_by_layer(sketch, value, dice); break;
    default: change_item(value, dice);
  }
}

uint32_t any_type(Dice& dice) {
  const std::span<const TensorType> types = tensor_types();
  return static_cast<uint32_t>(dice.one_in(4) ? dice.below(64) : dice.pick(types).id);
}

// Lays the tensors back to back, but for a gap before one of them.
void pack_tensors(GgufSketch& sketch, uint64_t gap, Dice& dice) {
  const size_t after_gap = dice.below(sketch.tensors.size());
  uint64_t end = 0;
  for (size_t i = 0; i < sketch.tensors.size(); ++i) {
    GgufSketch::Tensor& tensor = sketch.tensors[i];
    tensor.offset = round_up(end + (i == after_gap ? gap : 0), sketch.alignment());
    const TensorType* type = find_tensor_type(tensor.type);
    end = tensor.offset + (type != nullptr ? stored_bytes(*type, tensor.sizes).value_or(0) : 64);
  }
  sketch.data_bytes = end;
}

void retype_all(GgufSketch& sketch, uint32_t from, uint32_t to) {
  for (GgufSketch::Tensor& tensor : sketch.tensors) {
    if (tensor.type == from) tensor.type = to;
  }
}

void change_tensors(GgufSketch& sketch, Dice& dice) {
  GgufSketch::Tensor& tensor = dice.pick(sketch.tensors);
  switch (dice.below(11)) {
    case 0: tensor.name = (dice.one_in(2) ? "blk.0." : "") + dice.word() + ".weight"; break;
    case 1: tensor.name = dice.one_in(2) ? dice.word() : tensor.name + dice.word(); break;
    case 2: tensor.type = any_type(dice); break;
    case 3: retype_all(sketch, tensor.type, any_type(dice)); break;
    case 4: tensor.sizes.resize(dice.below(5), 1 + dice.below(2)); break;
    case 5: std::swap(tensor, dice.pick(sketch.tensors)); break;
    case 6: drop_or_repeat(sketch.tensors, dice); break;
    case 7: tensor.offset = dice.moved(tensor.offset); return;
    case 8:
      pack_tensors(sketch, dice.one_in(2) ? dice.boundary() : 32 * dice.below(99), dice);
      return;
    case 9:  // Which tensors a layer has may decide its kind.
      if (!tensor.name.starts_with("blk.") || tensor.name.size() < 6) break;
      if (dice.one_in(2)) {
        tensor.name[4] = static_cast<char>('0' + dice.below(8));
      } else {
        tensor.name = tensor.name.substr(0, 6) + dice.word();
      }
      break;
    default:
      if (tensor.sizes.empty()) break;
      uint64_t& size = dice.pick(tensor.sizes);
      size = dice.moved(size);
  }
  if (!sketch.tensors.empty() && dice.one_in(2)) pack_tensors(sketch, 0, dice);
}

}  // namespace

bool mutate_gguf(VirtualFile& file, Dice& dice) {
  std::optional<GgufSketch> sketch = GgufSketch::of(file);
  if (!sketch) return false;
  const uint64_t choice = dice.below(24);
  if (choice == 0) sketch->version = 1 + static_cast<uint32_t>(dice.below(3));
  if (choice == 1) sketch->big_endian = !sketch->big_endian;
  if (choice >= 6 && choice < 16) change_keys(*sketch, dice);
  if (choice >= 16 && !sketch->tensors.empty()) change_tensors(*sketch, dice);
  if (choice == 2 && !sketch->tensors.empty())
    sketch->data_bytes = dice.pick(sketch->tensors).offset;
  const std::vector<Range> fields = sketch->write_to(file);
  const Range field = dice.pick(fields);
  if (choice == 3) file.size = field.begin + dice.below(field.size() + 1);
  if (choice == 4 || choice == 5) move_number(file.bytes, field.begin, field.size(), dice);
  return true;
}

}  // namespace plumb::fuzz
