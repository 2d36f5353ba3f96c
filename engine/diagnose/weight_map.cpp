#include "diagnose/weight_map.h"

#include <algorithm>
#include <unordered_set>

#include "base/strings.h"

namespace plumb {
namespace {

bool mentions(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return name.find(part) != name.npos; });
}

bool ends_in(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](auto ending) { return name.ends_with(ending); });
}

WeightRole weight_role(const StoredTensor& tensor) {
  const std::string name = lower_case(tensor.name);
  const bool learned =
      ends_in(name, {"weight", "bias", "_proj", "_blocks", "weight_packed", "lora_a", "lora_b"});
  if (!learned || mentions(name, {"mask", "rope", "rotary", "filter", "tid2eid"})) {
    return WeightRole::other;
  }
  const auto axes = std::ranges::count_if(tensor.sizes, [](uint64_t size) { return size > 1; });
  if (axes < 2 || name.ends_with("bias") || mentions(name, {"norm", "lora_b", "lora_up"})) {
    return WeightRole::may_be_zero;
  }
  const bool by_token = mentions(name, {"embd", "embed", "lm_head", "wte", "wpe"}) ||
                        name == "output.weight" || name == "shared.weight";
  if (!by_token) return WeightRole::matrix;
  // A LoRA of an embedding starts with its first half at zero.
  return mentions(name, {"lora"}) ? WeightRole::may_be_zero : WeightRole::token_table;
}

// Not Hugging Face's last norm, which some architectures store as the difference from 1.
bool is_essential(std::string_view name) {
  return name == "token_embd.weight" || name == "output_norm.weight" || name == "output.weight" ||
         ends_in(name, {"model.embed_tokens.weight", "lm_head.weight"});
}

// Masks and clamping bounds are infinite on purpose.
bool may_be_infinite(std::string_view name) {
  return mentions(name, {"mask"}) || ends_in(name, {"_min", "_max", ".min_val", ".max_val"});
}

}  // namespace

std::span<const MappedTensor> WeightMap::touching(Range bytes) const {
  const auto first = std::ranges::partition_point(
      tensors, [&](const MappedTensor& tensor) { return tensor.bytes.end <= bytes.begin; });
  const auto last = std::partition_point(first, tensors.end(), [&](const MappedTensor& tensor) {
    return tensor.bytes.begin < bytes.end;
  });
  return {first, last};
}

uint64_t WeightMap::next_cut(uint64_t offset) const {
  if (offset >= file->size()) return file->size();
  const uint64_t before = previous_cut(offset);
  return before == offset ? offset : before + touching({before, offset})[0].floats->stride;
}

uint64_t WeightMap::previous_cut(uint64_t offset) const {
  const std::span<const MappedTensor> holder = touching({offset, offset + 1});
  if (holder.empty() || !holder[0].floats) return offset;
  return offset - (offset - holder[0].bytes.begin) % holder[0].floats->stride;
}

WeightMap map_weights(SourcePtr file, std::vector<const StoredTensor*> tensors, bool big_endian) {
  std::ranges::sort(tensors, {},
                    [](auto* tensor) { return std::pair(tensor->bytes.begin, tensor); });
  std::unordered_set<std::string_view> names;
  for (const StoredTensor* tensor : tensors) names.insert(tensor->name);

  WeightMap map{std::move(file), {}};
  for (const StoredTensor* tensor : tensors) {
    const Range bytes = tensor->bytes;
    if (bytes.begin >= bytes.end || bytes.end > map.file->size()) continue;
    if (!map.tensors.empty() && map.tensors.back().bytes.end > bytes.begin) {
      map.tensors.back().floats.reset();  // Either may be the one that is out of place.
      continue;
    }
    const uint64_t rows = row_count(*tensor);
    MappedTensor mapped{tensor, bytes, weight_role(*tensor),
                        bytes.size() % rows == 0 ? bytes.size() / rows : bytes.size()};
    mapped.is_norm = tensor->name.ends_with("norm.weight");
    mapped.is_essential = is_essential(tensor->name);
    // bitsandbytes may declare its packed nibbles as floats.
    if (!may_be_infinite(tensor->name) && !names.contains(tensor->name + ".absmax")) {
      mapped.floats = float_fields(*tensor, big_endian);
    }
    map.tensors.push_back(mapped);
  }
  return map;
}

Evidence place_evidence(const WeightMap& map, const MappedTensor& tensor, uint64_t offset) {
  const StoredTensor& stored = *tensor.stored;
  Evidence evidence{
      {"file", map.file->name()}, {"tensor", stored.name}, {"type", stored.type_name}};
  uint64_t row = (offset - tensor.bytes.begin) / tensor.row_bytes;
  if (stored.sizes.size() >= 3 && stored.sizes.back() != 0 &&
      mentions(stored.name, {"_exps", "experts"})) {
    const uint64_t rows_each = std::max<uint64_t>(1, row_count(stored) / stored.sizes.back());
    evidence.emplace_back("expert", row / rows_each);
    row %= rows_each;
  }
  evidence.emplace_back("row", row);
  evidence.emplace_back("offset", offset);
  return evidence;
}

}  // namespace plumb
