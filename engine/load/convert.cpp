#include "load/convert.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/gguf_writer.h"
#include "model/rope_settings.h"
#include "platform/output_file.h"
#include "platform/thread_pool.h"

namespace plumb {
namespace {

Finding unstorable(const Tensor& tensor, const TensorType& type, Range rows) {
  return failure(
      Code::non_finite_weights,
      fmt::format("{} holds NaN, infinity, or a value too large for {}", tensor.name, type.name),
      {{"file", tensor.source->name()},
       {"tensor", tensor.name},
       {"first_row", rows.begin},
       {"last_row", rows.end - 1}},
      "convert to bf16 or f32; if that fails too, download the model again");
}

// Writes tensors in another type, with the rows in GGUF's order.
class Recoder {
 public:
  Recoder(ThreadPool& pool, uint64_t total_bytes, const Progress& progress)
      : pool_(pool), total_bytes_(total_bytes), progress_(progress) {}

  Status write(const Tensor& tensor, const TensorType& type, uint64_t interleave, ByteSink& out) {
    constexpr uint64_t elements_per_task = 1 << 16;
    const uint64_t task_rows =
        round_up(divide_up(elements_per_task, tensor.columns), std::max<uint64_t>(interleave, 1));
    const uint64_t batch_rows = task_rows * 8 * pool_.threads();
    const uint64_t row_bytes = type.bytes_for(tensor.columns);
    for (uint64_t first = 0; first < tensor.rows; first += batch_rows) {
      const uint64_t rows = std::min(batch_rows, tensor.rows - first);
      encoded_.resize(rows * row_bytes);
      TRY(pool_.try_run(divide_up(rows, task_rows), [&](size_t task, size_t) {
        const uint64_t begin = task * task_rows;
        return recode(tensor, {first + begin, first + std::min(begin + task_rows, rows)}, type,
                      interleave, &encoded_[begin * row_bytes]);
      }));
      TRY(out.write(encoded_));
      done_bytes_ += rows * tensor.row_bytes();
      progress_("writing", done_bytes_, total_bytes_);
    }
    return {};
  }

 private:
  static Status recode(const Tensor& tensor, Range rows, const TensorType& type,
                       uint64_t interleave, std::byte* out) {
    std::vector<std::byte> stored(tensor.row_bytes() * rows.size());
    TRY(tensor.read_rows(rows, stored));
    std::vector<float> values(tensor.columns);
    for (uint64_t row = 0; row < rows.size(); ++row) {
      const std::byte* from = &stored[row * tensor.row_bytes()];
      const uint64_t place = interleave != 0 ? interleaved_place(row, interleave) : row;
      std::byte* to = out + place * type.bytes_for(tensor.columns);
      decode(*tensor.type, from, values);
      if (!type.coding->encode(values, to)) return unstorable(tensor, type, rows);
      // Encoding was only the check then: quantizing twice could lose more.
      if (&type == tensor.type) std::copy_n(from, tensor.row_bytes(), to);
    }
    return {};
  }

  ThreadPool& pool_;
  uint64_t total_bytes_;
  const Progress& progress_;
  uint64_t done_bytes_ = 0;
  std::vector<std::byte> encoded_;
};

const TensorType& wanted_type(const Model& model, const TensorSlot& slot,
                              const Conversion& conversion) {
  if (!slot.is_matrix || slot.key.role == Role::router) return tensor_type(TypeId::f32);
  const bool tied = model.find({.role = Role::output}) == nullptr;
  const bool makes_logits = slot.key.role == (tied ? Role::embedding : Role::output);
  return makes_logits && conversion.output_type != nullptr ? *conversion.output_type
                                                           : *conversion.type;
}

std::vector<OutgoingTensor> outgoing_rope_tensors(const Rope& rope) {
  std::vector<OutgoingTensor> tensors;
  for (const auto& [name, values] : gguf_rope_tensors(rope)) {
    const auto write = [bytes = std::as_bytes(values)](ByteSink& out) { return out.write(bytes); };
    tensors.push_back({name, &tensor_type(TypeId::f32), {values.size()}, write});
  }
  return tensors;
}

// Slots are joined as other readers expect, unless the model lacks a part, such as one bias.
std::vector<Bundle> gguf_bundles(const Model& model) {
  const std::vector<TensorSlot> slots = tensor_slots(*model.architecture, model.shape);
  const auto is_absent = [&](const TensorSlot& slot) { return model.find(slot.key) == nullptr; };
  std::vector<Bundle> all =
      bundles(slots, Dialect::gguf, usual_packing(*model.architecture, Dialect::gguf));
  const auto is_partial = [&](const Bundle& bundle) {
    return std::ranges::any_of(bundle.slots, is_absent) &&
           !std::ranges::all_of(bundle.slots, is_absent);
  };
  if (std::ranges::any_of(all, is_partial)) all = bundles(slots, Dialect::gguf, {.experts = true});
  std::erase_if(all, [&](const Bundle& bundle) { return is_absent(bundle.slots.front()); });
  return all;
}

}  // namespace

Result<Metadata> describe_for_gguf(const Model& model, const Vocabulary* vocabulary,
                                   Findings& warnings) {
  Metadata metadata;
  write_gguf_settings(model, metadata);
  metadata.set("general.type", Value::of("model"));
  if (vocabulary == nullptr) {
    metadata.set("tokenizer.ggml.model", Value::of("none"));
  } else {
    TRY(vocabulary_to_gguf(*vocabulary, model.shape.vocabulary, metadata, warnings));
  }
  return metadata;
}

Result<uint64_t> convert_to_gguf(const Model& model, Metadata metadata,
                                 const Conversion& conversion, const Progress& progress,
                                 Findings& warnings) {
  const auto pool = TRY(ThreadPool::create(conversion.threads));
  Recoder recoder(*pool, model.weight_bytes(), progress);

  std::vector<OutgoingTensor> tensors = outgoing_rope_tensors(model.shape.rope);
  Json::Array left_in_f16;
  for (const Bundle& bundle : gguf_bundles(model)) {
    const TensorType* type = &wanted_type(model, bundle.slots.front(), conversion);
    if (bundle.slots.front().columns % type->block_elements != 0) {
      type = &tensor_type(TypeId::f16);
      left_in_f16.emplace_back(bundle.name);
    }
    const auto write = [&recoder, &model, type, slots = bundle.slots](ByteSink& out) -> Status {
      for (const TensorSlot& slot : slots) {
        TRY(recoder.write(*model.find(slot.key), *type, slot.gguf_interleaved_rows, out));
      }
      return {};
    };
    tensors.push_back({bundle.name, type, bundle.sizes(model.shape), write});
  }
  if (!left_in_f16.empty()) {
    warnings.push_back(warning(Code::tensor_type_changed,
                               "matrices whose rows are not whole blocks are stored in F16",
                               {{"tensor", left_in_f16[0]}, {"count", left_in_f16.size()}}));
  }

  metadata.set("general.file_type", Value::of(conversion.type->coding->file_type));
  metadata.set("general.quantization_version", Value::of(uint32_t{2}));
  const uint64_t bytes = gguf_bytes(metadata, tensors);
  const auto file = TRY(create_output(conversion.path, bytes));
  TRY(write_gguf(*file, metadata, tensors));
  TRY(file->commit());
  return bytes;
}

}  // namespace plumb
