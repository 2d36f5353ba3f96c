#include "compute/device.h"

namespace plumb {

std::string_view precision_name(Precision precision) {
  return precision == Precision::fast ? "fast" : "exact";
}

std::string_view cache_type_name(CacheType type) { return type == CacheType::f32 ? "f32" : "f16"; }

uint64_t CacheShape::bytes() const {
  return 2 * kv_heads.size() * head_size * positions * (type == CacheType::f32 ? 4 : 2);
}

}  // namespace plumb
