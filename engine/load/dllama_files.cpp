#include <fmt/core.h>

#include "load/convert.h"
#include "load/model_files.h"
#include "model/formats/dllama_settings.h"
#include "tokenizer/vocab/dllama.h"

namespace plumb {
namespace {

class DllamaModelFiles final : public ModelFiles {
 public:
  explicit DllamaModelFiles(dllama::ModelFile file) : file_(std::move(file)) {}

  std::string name() const override { return file_.name; }
  Findings faults() const override { return file_.faults; }
  const dllama::ModelFile* dllama_file() const override { return &file_; }

  std::string format() const override {
    constexpr std::string_view forms[] = {", no magic number", ", fixed header", ""};
    return fmt::format("distributed-llama model{}", forms[static_cast<size_t>(file_.header.form)]);
  }

  Result<Json> settings() const override {
    Json::Object keys;
    for (size_t key = 0; key < dllama::key_count; ++key) {
      if (const auto value = file_.header.values[key]) {
        keys.emplace_back(dllama::key_name(static_cast<dllama::Key>(key)), *value);
      }
    }
    return Json(std::move(keys));
  }

  Result<std::vector<StoredTensor>> tensors() const override { return file_.tensors; }

  Result<Model> model(Findings& warnings) const override {
    return model_from_dllama(file_, warnings);
  }

  bool has_vocabulary() const override { return false; }

  Result<Vocabulary> vocabulary(Findings& /*warnings*/) const override {
    return failure(Code::bad_tokenizer, "a .m file has no tokenizer, and none lies beside this one",
                   {{"file", file_.name}}, "add --tokenizer FILE.t, or give ids with --tokens");
  }

  Result<Metadata> gguf_metadata(const Model& model, Findings& warnings) const override {
    warnings.push_back(warning(Code::bad_tokenizer, "the copy will have no tokenizer",
                               {{"file", file_.name}}, "add --tokenizer FILE.t"));
    return describe_for_gguf(model, nullptr, warnings);
  }

 private:
  dllama::ModelFile file_;
};

class DllamaTokenizerFiles final : public ModelFiles {
 public:
  DllamaTokenizerFiles(SourcePtr source, std::optional<uint64_t> embedding_rows)
      : source_(std::move(source)), embedding_rows_(embedding_rows) {}

  std::string name() const override { return source_->name(); }
  std::string format() const override { return "distributed-llama tokenizer"; }
  bool only_tokenizer() const override { return true; }

  Result<Json> settings() const override {
    Findings ignored;
    const Vocabulary words = TRY(vocabulary(ignored));
    return Json(Json::Object{{"n_tokens", words.tokens.size()},
                             {"bos_id", words.bos ? Json(*words.bos) : Json()},
                             {"add_bos", words.add_bos},
                             {"eos_ids", Json::list(words.stop_tokens)},
                             {"chat_template", words.chat_template}});
  }

  Result<std::vector<StoredTensor>> tensors() const override { return std::vector<StoredTensor>(); }

  Result<Model> model(Findings& /*warnings*/) const override { return only_a_tokenizer(); }

  bool has_vocabulary() const override { return true; }

  Result<Vocabulary> vocabulary(Findings& warnings) const override {
    return vocabulary_from_dllama(*source_, embedding_rows_, warnings);
  }

  Result<Metadata> gguf_metadata(const Model& /*model*/, Findings& /*warnings*/) const override {
    return only_a_tokenizer();
  }

 private:
  Finding only_a_tokenizer() const {
    return failure(Code::not_a_model, "the file is a tokenizer, and holds no weights",
                   {{"file", name()}}, "give the .m file as the model, and this as --tokenizer");
  }

  SourcePtr source_;
  std::optional<uint64_t> embedding_rows_;
};

}  // namespace

Result<std::unique_ptr<ModelFiles>> open_dllama_model(const SourcePtr& source,
                                                      const TensorType* weight_type) {
  dllama::ModelFile file = TRY(dllama::read_model(source, weight_type));
  return std::make_unique<DllamaModelFiles>(std::move(file));
}

std::unique_ptr<ModelFiles> dllama_tokenizer_files(SourcePtr source,
                                                   std::optional<uint64_t> embedding_rows) {
  return std::make_unique<DllamaTokenizerFiles>(std::move(source), embedding_rows);
}

}  // namespace plumb
