#include <map>

#include "base/limits.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "load/recoder.h"
#include "model/formats/dllama_settings.h"
#include "model/tensor_views.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/output_file.h"
#include "tokenizer/vocab/dllama.h"

namespace plumb {
namespace {

Status write_dllama_tensors(const Model& model, const dllama::Layout& layout, size_t threads,
                            const Progress& progress, ByteSink& out) {
  std::map<std::string, std::pair<Tensor, FusedTensor::Place>> by_name;
  uint64_t total_bytes = 0;
  for (const TensorSpec& spec : model.stored_specs()) {
    const Tensor* tensor = model.find(spec.key);
    // The format cannot tie the output to the embedding, so it gets a copy.
    if (tensor == nullptr && spec.key.role == Role::output) {
      tensor = model.find({.role = Role::embedding});
    }
    if (tensor == nullptr) continue;
    const Tensor plain = unfolded(*tensor);
    by_name[spec.name(Dialect::gguf)] = {plain, {0, {spec.gguf.rows}}};
    total_bytes += plain.bytes();
  }
  const auto pool = TRY(ThreadPool::create(threads));
  Recoder recoder(*pool, total_bytes, progress);
  for (const StoredTensor& place : layout.tensors) {
    const auto& [tensor, rows] = by_name.at(place.name);
    TRY(recoder.write({&tensor, 1}, {&rows, 1}, *place.type, out));
  }
  return {};
}

void note_if_dllama_cannot_run(const Model& model, const TensorType& type, Findings& warnings) {
  const bool dense_f32 = &type == &tensor_type(TypeId::f32) && !model.config.has_experts();
  if (dense_f32 || &type == &tensor_type(TypeId::q4_0)) return;
  warnings.push_back(note(Code::unsupported_tensor_type,
                          "distributed-llama runs only q40 weights, and f32 without experts",
                          {{"type", type.name}}, "use --type q40 if the file is meant for it"));
}

void warn_of_no_dllama_tokenizer(const std::string& path, Findings& warnings) {
  warnings.push_back(
      warning(Code::bad_tokenizer,
              path_exists(path) ? "the model has no tokenizer, and an older .t file stays beside it"
                                : "the model has no tokenizer, so no .t file is written",
              {{"file", path}}, "add --tokenizer FILE to take one from elsewhere"));
}

// A copy of the file at `path`, whose commit() puts it back. Null if there is no such file.
Result<std::unique_ptr<OutputFile>> spare_copy(const std::string& path) {
  if (!regular_file_size(path)) return nullptr;
  const SourcePtr source = TRY(open_unguarded(path));
  const std::string bytes = TRY(read_all(*source, limits::header_bytes));
  auto copy = TRY(create_output(path, bytes.size()));
  TRY(copy->write(bytes_of(bytes)));
  TRY(copy->sync());
  return copy;
}

// A model beside another's tokenizer would run, and write nonsense. Two files cannot be renamed
// atomically, so the tokenizer goes first, and is rolled back if the weights fail.
Status commit_pair(OutputFile& weights, OutputFile& tokenizer, const std::string& tokenizer_path) {
  TRY(weights.sync());
  const bool is_new = !path_exists(tokenizer_path);
  const auto older = TRY(spare_copy(tokenizer_path));
  TRY(tokenizer.commit());
  Status committed = weights.commit();
  if (committed.ok()) return {};
  if (is_new) remove_file(tokenizer_path);
  if (!older || older->commit().ok()) return committed;
  Finding finding = committed.finding();
  finding.add_evidence("replaced_file", tokenizer_path);
  finding.fix = "convert again: the .t file is the new one, and the .m file is not";
  return finding;
}

}  // namespace

Result<uint64_t> convert_to_dllama(const Model& model, const Vocabulary* vocabulary,
                                   const Conversion& conversion, const Progress& progress,
                                   Findings& warnings) {
  const TensorType& type = *conversion.type;
  if (conversion.output_type != nullptr && conversion.output_type != &type) {
    return failure(Code::unsupported_feature, "a .m file has one type for all its matrices",
                   {{"type", type.name}, {"output_type", conversion.output_type->name}},
                   "leave out --output-type, or write a GGUF file");
  }
  const dllama::Header header = TRY(dllama_header_for(model, type, warnings));
  const Result<dllama::Layout> layout = dllama::layout_of(header, type, conversion.path);
  if (!layout.ok()) {
    Finding finding = layout.finding();
    finding.fix = "use --type f32, or write a GGUF file";
    return finding;
  }

  // Neither file gets its name until both are written.
  const std::string tokenizer_path = dllama_tokenizer_path(conversion.path);
  std::unique_ptr<OutputFile> tokenizer_file;
  if (vocabulary != nullptr) {
    const std::string bytes =
        TRY(vocabulary_to_dllama(*vocabulary, model.config.vocabulary, warnings));
    tokenizer_file = TRY(create_output(tokenizer_path, bytes.size()));
    TRY(tokenizer_file->write(bytes_of(bytes)));
  } else {
    warn_of_no_dllama_tokenizer(tokenizer_path, warnings);
  }
  const auto file = TRY(conversion.create_file(layout->file_bytes));
  TRY(file->write(bytes_of(dllama::header_bytes(header))));
  TRY(write_dllama_tensors(model, *layout, conversion.threads, progress, *file));
  TRY(model.check_weights(warnings));
  TRY(tokenizer_file ? commit_pair(*file, *tokenizer_file, tokenizer_path) : file->commit());
  note_if_dllama_cannot_run(model, type, warnings);
  return layout->file_bytes;
}

}  // namespace plumb
