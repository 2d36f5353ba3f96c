#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/json.h"

namespace plumb {

// A tensor of 4-byte items.
struct ListedTensor {
  std::string name;
  std::vector<uint64_t> shape;  // Slowest axis first.
  std::string dtype = "F32";
};

// All that precedes the bytes of `tensors`, which follow in this order. `metadata` holds strings.
std::string safetensors_header(const Json::Object& metadata, std::span<const ListedTensor> tensors);

}  // namespace plumb
