#pragma once

#include <map>

#include "formats/gguf_reader.h"

// Model files spelled out field by field, in the ways that our own writers never use.
namespace plumb {

// Bytes by offset. What lies between them is a hole, which takes no room on disk.
using Pieces = std::map<uint64_t, std::string>;
std::string joined(const Pieces& pieces);
void write_sparse(const std::string& path, const Pieces& pieces);

template <class T>
std::string raw(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}
std::string content_of(const StoredTensor& tensor);

struct GgufStyle {
  uint32_t version = 3;
  bool big_endian = false;
  uint64_t alignment = 32;
  std::map<size_t, uint64_t> gaps;  // Before the tensor that comes nth in the data.
  bool reversed = false;            // The data is in the opposite order to the list.
  bool nested_key = false;
};
Pieces spell_gguf(const GgufFile& file, const GgufStyle& style = {});

std::string spell_ints(const std::vector<int32_t>& numbers);

// The tensors of a dense .m file, from GGUF tensors that have the right types. With `unused_bytes`,
// in the order of the files that have no magic number.
Pieces spell_dllama(const std::string& header, const std::vector<StoredTensor>& tensors,
                    std::optional<uint64_t> unused_bytes = {});

}  // namespace plumb
