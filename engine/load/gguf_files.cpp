#include <fmt/core.h>

#include "load/model_files.h"

namespace plumb {
namespace {

Json summed_up(const Value& value) {
  if (!value.is_array) return item_to_json(value, 0);
  constexpr size_t longest_list = 128;
  constexpr size_t sample = 8;
  const bool whole = value.size() <= longest_list;
  Json::Array items(whole ? value.size() : sample);
  for (size_t i = 0; i < items.size(); ++i) items[i] = item_to_json(value, i);
  if (whole) return items;
  return Json::Object{
      {"type", value_type_name(value.type)}, {"count", value.size()}, {"first", std::move(items)}};
}

class GgufFiles final : public ModelFiles {
 public:
  explicit GgufFiles(GgufFile file) : file_(std::move(file)) {}

  std::string name() const override { return file_.name; }
  std::string format() const override { return fmt::format("GGUF v{}", file_.version); }

  Result<Json> settings() const override {
    Json::Object keys;
    for (const auto& [key, value] : file_.metadata.entries())
      keys.emplace_back(key, summed_up(value));
    return Json(std::move(keys));
  }

  Result<std::vector<StoredTensor>> tensors() const override { return file_.tensors; }

  Result<Model> model(Findings& warnings) const override {
    return model_from_gguf(file_, warnings);
  }

  bool has_vocabulary() const override {
    return file_.metadata.find("tokenizer.ggml.tokens") != nullptr;
  }

  Result<Vocabulary> vocabulary(Findings& warnings) const override {
    return vocabulary_from_gguf(file_.metadata, file_.name, warnings);
  }

  Result<Metadata> gguf_metadata(const Model& /*model*/, Findings& /*warnings*/) const override {
    return file_.metadata;
  }

 private:
  GgufFile file_;
};

}  // namespace

Result<std::unique_ptr<ModelFiles>> open_gguf_files(const SourcePtr& source) {
  GgufFile file = TRY(read_gguf(source));
  return std::make_unique<GgufFiles>(std::move(file));
}

}  // namespace plumb
