#include "formats/safetensors_writer.h"

#include "base/json_text.h"
#include "formats/stored_tensor.h"

namespace plumb {

std::string safetensors_header(const Json::Object& metadata,
                               std::span<const ListedTensor> tensors) {
  Json::Object entries = {{"__metadata__", metadata}};
  uint64_t offset = 0;
  for (const ListedTensor& tensor : tensors) {
    const uint64_t end = offset + 4 * element_count(tensor.shape).value();
    entries.emplace_back(tensor.name, Json::Object{{"dtype", tensor.dtype},
                                                   {"shape", Json::list(tensor.shape)},
                                                   {"data_offsets", Json::Array{offset, end}}});
    offset = end;
  }
  std::string text = to_json_text(entries);
  const uint64_t size = round_up(text.size(), 8);
  text.resize(size, ' ');
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + text;
}

}  // namespace plumb
