#include "fuzz/offsets.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/json_text.h"
#include "fuzz/gguf_sketch.h"
#include "fuzz/promises.h"
#include "platform/file.h"

namespace plumb::fuzz {
namespace {

void check_weights_are_stored_ones(const Model& model, std::span<const StoredTensor> stored) {
  std::map<std::string_view, const StoredTensor*> by_name;
  for (const StoredTensor& tensor : stored) by_name.emplace(tensor.name, &tensor);
  for (const auto& [key, tensor] : model.tensors) {
    const __uint128_t blocks =
        __uint128_t{tensor.rows} * tensor.columns / tensor.type->block_elements;
    const __uint128_t end = tensor.offset + blocks * tensor.type->block_bytes;
    promise(end <= tensor.source->size(), "a sound model's tensors lie within their files");
    const StoredTensor* same = by_name[tensor.name];
    if (same == nullptr || same->source != tensor.source) continue;
    promise(same->bytes.begin <= tensor.offset && end <= same->bytes.end,
            "weights are read from their own tensor");
  }
}

void check_gguf_entries(const GgufFile& gguf, const VirtualFile& file) {
  const bool as_stored = file.hole_bytes == 0 && gguf.data_start <= file.bytes.size();
  const std::optional<GgufSketch> sketch = as_stored ? GgufSketch::of(file) : std::nullopt;
  if (!sketch || gguf.parts != 1) return;
  const auto same = [&](const StoredTensor& read, const GgufSketch::Tensor& stored) {
    return read.sizes == stored.sizes && read.type_id == stored.type &&
           read.bytes.begin - gguf.data_start == stored.offset;
  };
  promise(std::ranges::equal(gguf.tensors, sketch->tensors, same), "an entry is read whole");
}

// Wherever a read starts and ends, even inside a block whose bytes are swapped.
void check_reads_agree(const StoredTensor& tensor) {
  std::vector<std::byte> whole(std::min<uint64_t>(tensor.bytes.size(), 600));
  if (whole.size() < 3 || !accepted(tensor.source->read_at(tensor.bytes.begin, whole))) return;
  std::vector<std::byte> inner(whole.size() - 2);
  if (!accepted(tensor.source->read_at(tensor.bytes.begin + 1, inner))) return;
  promise(std::equal(inner.begin(), inner.end(), whole.begin() + 1), "reads of a tensor agree");
}

void check_safetensors_entries(std::span<const StoredTensor> tensors, const VirtualFile& file) {
  uint64_t length = 0;
  if (file.hole_bytes != 0 || file.bytes.size() < sizeof(length)) return;
  std::memcpy(&length, file.bytes.data(), sizeof(length));
  const Result<Json> header = parse_json(file.bytes.substr(sizeof(length), length), "");
  if (!header.ok()) return;
  const uint64_t start = sizeof(length) + length;
  for (const StoredTensor& tensor : tensors) {
    if (file_name(tensor.source->name()) != file.name) continue;
    const Json::Array& stated = (*header)[tensor.name]["data_offsets"].items();
    promise(stated.size() == 2 && stated[0].count() == tensor.bytes.begin - start &&
                stated[1].count() == tensor.bytes.end - start,
            "data_offsets are read whole");
  }
}

void check_dllama_layout(const dllama::ModelFile& file) {
  uint64_t end = file.header.bytes;
  for (const StoredTensor& tensor : file.tensors) {
    __uint128_t elements = 1;
    for (const uint64_t size : tensor.sizes) elements *= size;
    const __uint128_t bytes = elements / tensor.type->block_elements * tensor.type->block_bytes;
    promise(tensor.bytes.begin >= end && tensor.bytes.size() == bytes, "tensors follow each other");
    end = tensor.bytes.end;
  }
  promise(end == file.tensors.back().source->size(), "the last tensor ends the file");
}

}  // namespace

void check_offsets(const InspectedModel& inspected, const Files& files) {
  if (inspected.model) check_weights_are_stored_ones(*inspected.model, inspected.tensors);
  if (inspected.tensors.empty()) return;
  check_reads_agree(inspected.tensors[0]);
  if (inspected.dllama_file != nullptr) {
    check_dllama_layout(*inspected.dllama_file);
  } else if (inspected.gguf != nullptr) {
    if (files.size() == 1) check_gguf_entries(*inspected.gguf, files[0]);
  } else {
    const std::string name = file_name(inspected.tensors[0].source->name());
    const auto file = std::ranges::find(files, name, &VirtualFile::name);
    if (file != files.end()) check_safetensors_entries(inspected.tensors, *file);
  }
}

}  // namespace plumb::fuzz
