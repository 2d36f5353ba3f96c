#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace plumb {

// Walks the fields of one Protocol Buffers message. It allocates nothing and does not recurse.
class ProtobufMessage {
 public:
  struct Field {
    uint64_t number = 0;
    uint64_t value = 0;      // Of a varint, or the bits of a fixed-width field.
    std::string_view bytes;  // Of a string or an inner message.
  };

  // Both views have to outlive this. `file` names the source in findings.
  ProtobufMessage(std::string_view bytes, std::string_view file) : rest_(bytes), file_(file) {}

  bool at_end() const { return rest_.empty(); }
  Result<Field> next();

 private:
  Result<uint64_t> varint();
  Result<std::string_view> take(uint64_t count);
  Finding malformed(std::string_view reason) const;

  std::string_view rest_;
  std::string_view file_;
};

}  // namespace plumb
