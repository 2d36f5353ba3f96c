#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"
#include "model/rope.h"

namespace plumb {

// The numbers that define a model, whatever format it came in.
struct Shape {
  uint64_t width = 0;   // Of the residual stream.
  uint64_t hidden = 0;  // Of the feed-forward block.
  uint64_t layers = 0;
  uint64_t heads = 0;
  uint64_t kv_heads = 0;
  uint64_t head_size = 0;
  uint64_t vocabulary = 0;
  uint64_t context = 0;  // That it was trained for.
  float norm_epsilon = 0;
  Rope rope;

  uint64_t query_width() const { return heads * head_size; }
  uint64_t kv_width() const { return kv_heads * head_size; }
  uint64_t heads_per_kv_head() const { return heads / kv_heads; }
  uint64_t rope_pairs() const { return head_size / 2; }
};

// The counts fit together. After this no product of two of them overflows.
Status check_shape(const Shape& shape, std::string_view file);

}  // namespace plumb
