#include "formats/stored_tensor.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "base/limits.h"

namespace plumb {

std::optional<uint64_t> element_count(std::span<const uint64_t> sizes) {
  std::optional<uint64_t> count = 1;
  for (const uint64_t size : sizes) {
    if (count) count = checked_multiply(*count, size);
  }
  return count;
}

std::optional<uint64_t> stored_bytes(const TensorType& type, std::span<const uint64_t> sizes) {
  const auto elements = element_count(sizes);
  if (!elements || *elements == 0) return elements;
  const uint64_t rows = sizes.empty() ? 1 : *elements / sizes[0];
  const auto blocks = checked_multiply(*elements / type.block_elements, type.block_bytes);
  const auto extra = checked_multiply(rows, type.row_extra_bytes);
  return blocks && extra ? checked_add(*blocks, *extra) : std::nullopt;
}

Status check_unique_names(std::span<const StoredTensor> tensors) {
  std::unordered_set<std::string_view> names;
  for (const StoredTensor& tensor : tensors) {
    if (!names.insert(tensor.name).second) {
      return failure(Code::duplicate_tensor, "two tensors have the same name",
                     {{"file", tensor.source->name()}, {"tensor", tensor.name}});
    }
  }
  return {};
}

Status TensorTally::add(std::span<const StoredTensor> tensors) {
  for (const StoredTensor& tensor : tensors) {
    const auto beyond = [&](const char* message, uint64_t limit) {
      return failure(Code::limit_exceeded, message,
                     {{"file", tensor.source->name()}, {"limit", limit}});
    };
    name_bytes_ += tensor.name.size();
    if (++count_ > limits::tensors) {
      return beyond("the model has more tensors than the limit", limits::tensors);
    }
    if (name_bytes_ > limits::all_tensor_names_bytes) {
      return beyond("the names of the tensors are longer than the limit",
                    limits::all_tensor_names_bytes);
    }
  }
  return {};
}

Status check_layout(std::span<const StoredTensor> tensors) {
  return first_error(layout_faults(tensors));
}

Findings layout_faults(std::span<const StoredTensor> tensors) {
  Findings faults;
  if (const Status unique = check_unique_names(tensors); !unique.ok())
    faults.push_back(unique.finding());

  std::vector<const StoredTensor*> by_place;
  for (const StoredTensor& tensor : tensors) {
    if (!tensor.bytes.empty()) by_place.push_back(&tensor);
  }
  std::ranges::sort(by_place, {},
                    [](auto* tensor) { return std::pair(tensor->bytes.begin, tensor); });

  for (size_t i = 1; i < by_place.size(); ++i) {
    const StoredTensor& before = *by_place[i - 1];
    const StoredTensor& after = *by_place[i];
    if (before.bytes.end > after.bytes.begin) {
      faults.push_back(failure(Code::bad_offset, "two tensors overlap",
                               {{"file", before.source->name()},
                                {"tensor", before.name},
                                {"next_tensor", after.name},
                                {"overlap_bytes", before.bytes.end - after.bytes.begin}}));
      break;
    }
  }
  const auto is_cut = [](auto* tensor) { return tensor->bytes.end > tensor->source->size(); };
  if (const auto cut = std::ranges::find_if(by_place, is_cut); cut != by_place.end()) {
    const ByteSource& file = *(*cut)->source;
    const uint64_t needed =
        std::ranges::max(by_place, {}, [](auto* tensor) { return tensor->bytes.end; })->bytes.end;
    faults.push_back(
        truncated_file(file.name(), file.size(), needed, fmt::format("tensor {}", (*cut)->name)));
    faults.back().add_evidence("tensor", (*cut)->name);
  }
  return faults;
}

}  // namespace plumb
