#include "load/convert.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/gguf_writer.h"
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
  if (!slot.is_matrix) return tensor_type(TypeId::f32);
  const bool tied = model.find({.role = Role::output}) == nullptr;
  const bool makes_logits = slot.key.role == (tied ? Role::embedding : Role::output);
  return makes_logits && conversion.output_type != nullptr ? *conversion.output_type
                                                           : *conversion.type;
}

OutgoingTensor rope_divisors(const Rope& rope) {
  return {std::string(gguf_rope_divisors),
          &tensor_type(TypeId::f32),
          {rope.divisors.size()},
          [&rope](ByteSink& out) { return out.write(std::as_bytes(std::span(rope.divisors))); }};
}

}  // namespace

Result<Metadata> describe_for_gguf(const Model& model, const Vocabulary* vocabulary,
                                   Findings& warnings) {
  Metadata metadata;
  metadata.set(std::string(gguf_architecture_key),
               Value::of(std::string(model.architecture->name)));
  metadata.set("general.type", Value::of("model"));
  write_shape(model.shape, model.architecture->name, metadata);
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

  std::vector<OutgoingTensor> tensors;
  if (!model.shape.rope.divisors.empty()) tensors.push_back(rope_divisors(model.shape.rope));
  Json::Array left_in_f16;
  for (const TensorSlot& slot : tensor_slots(*model.architecture, model.shape)) {
    const Tensor* tensor = model.find(slot.key);
    if (tensor == nullptr) continue;
    const TensorType* type = &wanted_type(model, slot, conversion);
    if (slot.columns % type->block_elements != 0) {
      type = &tensor_type(TypeId::f16);
      left_in_f16.emplace_back(slot.name(Dialect::gguf));
    }
    const auto write = [&recoder, tensor, type, slot](ByteSink& out) {
      return recoder.write(*tensor, *type, slot.gguf_interleaved_rows, out);
    };
    tensors.push_back({slot.name(Dialect::gguf), type, slot.sizes(), write});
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
