#include "compute/device.h"

namespace plumb {

std::string_view precision_name(Precision precision) {
  return precision == Precision::fast ? "fast" : "exact";
}

std::string_view cache_type_name(CacheType type) {
  constexpr std::string_view names[] = {"f32", "f16", "q8_0"};
  return names[static_cast<size_t>(type)];
}

const TensorType& stored_as(CacheType type) { return *find_tensor_type(cache_type_name(type)); }

uint64_t input_block_of(const TensorType& type, Precision precision) {
  if (precision == Precision::exact || !type.quantized()) return 0;
  return type.block_elements == 256 ? 256 : 32;
}

uint64_t CacheShape::capacity() const {
  if (entry_pages == 0) return first_entry();
  return first_entry() + round_up(entry_pages * entries().slots(), page_positions);
}

uint64_t CacheShape::bytes_per_position() const {
  const TensorType& item = stored_as(type);
  return stored_heads() * kv_heads.size() *
         item.bytes_for(round_up(head_size, item.block_elements));
}

void Device::rotate_store_attend(Buffer& out, const Qkv& qkv, QueryHeads heads, KvCache& cache,
                                 const PageTables& tables, std::span<const uint32_t> positions) {
  if (qkv.angles != nullptr) {
    constexpr RopePairs pairs = RopePairs::leading_halves;
    rotate(qkv.queries, heads.heads, qkv.head_size, pairs, *qkv.angles, positions.size());
    rotate(qkv.keys, qkv.kv_heads, qkv.head_size, pairs, *qkv.angles, positions.size());
  }
  store(cache, tables, qkv.keys, qkv.values, positions);
  attend(out, qkv.queries, heads, cache, tables, positions);
}

}  // namespace plumb
