#include "base/json_text.h"
#include "formats/safetensors.h"
#include "load/convert.h"
#include "load/model_files.h"
#include "platform/file.h"
#include "text/tokenizer.h"

namespace plumb {
namespace {

constexpr std::string_view config_file = "config.json";

class HuggingFaceFiles final : public ModelFiles {
 public:
  HuggingFaceFiles(std::unique_ptr<Folder> folder, SourcePtr weights)
      : folder_(std::move(folder)), weights_(std::move(weights)) {}

  std::string name() const override { return weights_ ? weights_->name() : folder_->name(); }
  std::string format() const override { return "safetensors"; }

  Result<Json> settings() const override {
    if (!folder_->has(config_file)) return Json(Json::Object{});
    const SourcePtr source = TRY(folder_->open(config_file));
    return read_json(*source);
  }

  Result<std::vector<StoredTensor>> tensors() const override {
    if (!weights_) return read_safetensors_folder(*folder_);
    return TRY(read_safetensors(weights_)).tensors;
  }

  Result<Model> model(Findings& warnings) const override {
    if (!folder_->has(config_file)) {
      return failure(Code::not_a_model, "the folder has no config.json",
                     {{"folder", folder_->name()}});
    }
    const Json config = TRY(settings());
    const std::vector<StoredTensor> stored = TRY(tensors());
    return model_from_hugging_face(config, join_path(folder_->name(), config_file), stored,
                                   warnings);
  }

  bool has_vocabulary() const override {
    return folder_->has("tokenizer.json") || folder_->has("tokenizer.model") ||
           folder_->has("vocab.json");
  }

  Result<Vocabulary> vocabulary(Findings& warnings) const override {
    return vocabulary_from_hugging_face(*folder_, warnings);
  }

  Result<Metadata> gguf_metadata(const Model& model, Findings& warnings) const override {
    if (!has_vocabulary()) return describe_for_gguf(model, nullptr, warnings);
    const Vocabulary words = TRY(vocabulary(warnings));
    TRY(Tokenizer::create(words));  // Only this finds bad merges and patterns.
    return describe_for_gguf(model, &words, warnings);
  }

 private:
  std::unique_ptr<Folder> folder_;
  SourcePtr weights_;
};

}  // namespace

std::unique_ptr<ModelFiles> hugging_face_files(std::unique_ptr<Folder> folder, SourcePtr weights) {
  return std::make_unique<HuggingFaceFiles>(std::move(folder), std::move(weights));
}

}  // namespace plumb
