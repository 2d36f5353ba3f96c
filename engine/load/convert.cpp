#include "load/convert.h"

#include <algorithm>

#include "formats/gguf_writer.h"
#include "load/recoder.h"
#include "model/rope_settings.h"
#include "platform/output_file.h"
#include "platform/thread_pool.h"

namespace plumb {
namespace {

// The V and down projections, in the first and last eighth of the layers and every third between.
bool matters_most(const TensorKey& key, uint64_t layers) {
  const bool kind =
      key.role == Role::value || key.role == Role::down || key.role == Role::expert_down;
  return kind && (key.layer < layers / 8 || key.layer >= 7 * layers / 8 ||
                  (key.layer - layers / 8) % 3 == 2);
}

// The nearest type that is no coarser, and whose blocks fit rows of `columns`.
TypeId fitting_type(const TensorType& wanted, uint64_t columns) {
  const auto id = static_cast<TypeId>(wanted.id);
  if (columns % wanted.block_elements == 0) return id;
  if (columns % 32 != 0) return TypeId::f16;
  if (id == TypeId::q4_k) return TypeId::q5_0;
  return id == TypeId::q5_k ? TypeId::q5_1 : TypeId::q8_0;
}

const TensorType& wanted_type(const Model& model, const TensorSpec& slot,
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
  if (makes_logits && conversion.output_type != nullptr) return *conversion.output_type;
  const bool finer =
      conversion.mixed && (makes_logits || matters_most(slot.key, model.config.layers));
  return finer ? tensor_type(TypeId::q6_k) : *conversion.type;
}

std::vector<OutgoingTensor> outgoing_rope_tensors(const Rope& rope) {
  std::vector<OutgoingTensor> tensors;
  for (const auto& [name, values] : gguf_rope_tensors(rope)) {
    const auto write = [bytes = std::as_bytes(values)](ByteSink& out) { return out.write(bytes); };
    tensors.push_back({name, &tensor_type(TypeId::f32), {values.size()}, write});
  }
  return tensors;
}

// Tensors are fused as other engines expect, unless the model lacks a part, such as one bias.
std::vector<FusedTensor> gguf_bundles(const Model& model) {
  const std::vector<TensorSpec> slots = tensor_slots(*model.architecture, model.config);
  const auto is_absent = [&](const TensorSpec& slot) { return model.find(slot.key) == nullptr; };
  std::vector<FusedTensor> all =
      bundles(slots, Dialect::gguf, usual_packing(*model.architecture, Dialect::gguf));
  const auto is_partial = [&](const FusedTensor& bundle) {
    return std::ranges::any_of(bundle.slots, is_absent) &&
           !std::ranges::all_of(bundle.slots, is_absent);
  };
  if (std::ranges::any_of(all, is_partial)) all = bundles(slots, Dialect::gguf, {.experts = true});
  std::erase_if(all, [&](const FusedTensor& bundle) { return is_absent(bundle.slots.front()); });
  return all;
}

}  // namespace

Result<std::unique_ptr<OutputFile>> Conversion::create_file(uint64_t bytes) const {
  auto file = TRY(create_output(path, sparse ? 0 : bytes));
  if (sparse) file->leave_holes();
  return file;
}

Result<Metadata> describe_for_gguf(const Model& model, const Vocabulary* vocabulary,
                                   Findings& warnings) {
  Metadata metadata;
  write_gguf_settings(model, metadata);
  metadata.set("general.type", Value::of("model"));
  if (vocabulary == nullptr) {
    metadata.set("tokenizer.ggml.model", Value::of("none"));
  } else {
    TRY(vocabulary_to_gguf(*vocabulary, model.config.vocabulary, metadata, warnings));
  }
  return metadata;
}

Result<uint64_t> convert_to_gguf(const Model& model, Metadata metadata,
                                 const Conversion& conversion, const Progress& progress,
                                 Findings& warnings) {
  const auto pool = TRY(ThreadPool::create(conversion.threads));
  Recoder recoder(*pool, model.weight_bytes(), progress);

  std::vector<OutgoingTensor> tensors = outgoing_rope_tensors(model.config.rope);
  Json::Array changed;
  for (const FusedTensor& bundle : gguf_bundles(model)) {
    const TensorType& wanted = wanted_type(model, bundle.slots.front(), conversion);
    const TensorType* type = &tensor_type(fitting_type(wanted, bundle.slots.front().columns));
    if (type != &wanted) changed.emplace_back(bundle.name);
    const auto write = [&recoder, &model, type, slots = bundle.slots](ByteSink& out) -> Status {
      for (const TensorSpec& slot : slots) {
        TRY(recoder.write(*model.find(slot.key), *type, slot.gguf_interleaved_rows, out));
      }
      return {};
    };
    tensors.push_back({bundle.name, type, bundle.sizes(model.config), write});
  }
  if (!changed.empty()) {
    warnings.push_back(
        warning(Code::tensor_type_changed,
                "matrices whose rows are not whole blocks are stored in a finer type",
                {{"tensor", changed[0]}, {"count", changed.size()}}));
  }

  // A mixed type such as Q4_K_M is numbered one after its plain type.
  metadata.set("general.file_type",
               Value::of(conversion.type->coding->file_type + uint32_t{conversion.mixed}));
  metadata.set("general.quantization_version", Value::of(uint32_t{2}));
  const uint64_t bytes = gguf_bytes(metadata, tensors);
  const auto file = TRY(conversion.create_file(bytes));
  TRY(write_gguf(*file, metadata, tensors));
  TRY(model.check_weights(warnings));
  TRY(file->commit());
  return bytes;
}

}  // namespace plumb
