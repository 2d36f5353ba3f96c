#include "load/convert.h"

#include <algorithm>

#include "formats/gguf_writer.h"
#include "load/recoder.h"
#include "model/rope_settings.h"
#include "platform/output_file.h"
#include "platform/thread_pool.h"

namespace plumb {
namespace {

const TensorType& wanted_type(const Model& model, const TensorSlot& slot,
                              const Conversion& conversion) {
  if (!slot.is_matrix || slot.key.role == Role::router) return tensor_type(TypeId::f32);
  const Tensor* output = model.find({.role = Role::output});
  const bool tied = output == nullptr;
  // A .m file has its embedding in F32 beside matrices of any type. A copy in that type is
  // lossless.
  const TensorType& own = *model.find(slot.key)->type;
  if (slot.key.role == Role::embedding && !tied && output->type == conversion.type &&
      &own == &tensor_type(TypeId::f32)) {
    return own;
  }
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
