#include "model/shape.h"

#include "base/limits.h"

namespace plumb {

Status check_shape(const Shape& shape, std::string_view file) {
  const Evidence evidence = {{"file", file},
                             {"heads", shape.heads},
                             {"kv_heads", shape.kv_heads},
                             {"head_size", shape.head_size}};
  if (shape.heads % shape.kv_heads != 0) {
    return failure(Code::bad_metadata, "the head count is not a multiple of the KV head count",
                   evidence);
  }
  if (shape.head_size == 0 || shape.head_size % 2 != 0) {
    return failure(Code::bad_metadata, "the head size is not a positive even number", evidence);
  }
  if (shape.query_width() > limits::width) {
    return failure(Code::limit_exceeded, "the heads together are wider than the limit", evidence);
  }
  return {};
}

}  // namespace plumb
