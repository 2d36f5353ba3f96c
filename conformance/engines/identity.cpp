#include "conformance/engines/identity.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "diagnose/model_traits.h"
#include "load/check.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb {
namespace {

Finding another_model(std::string_view what, Json ours, Json theirs) {
  return failure(Code::wrong_model,
                 fmt::format("the engine holds another model: the two differ in {}", what),
                 {{"in_model", std::move(ours)}, {"in_engine", std::move(theirs)}});
}

Result<GgufFile> gguf_at(const std::string& path) {
  if (!regular_file_size(path)) return failure(Code::file_not_found, "");
  const SourcePtr source = TRY(open_file(path));
  return read_gguf(source);
}

Result<std::vector<std::byte>> middle_of(const StoredTensor& tensor) {
  std::vector<std::byte> bytes(std::min<uint64_t>(4096, tensor.bytes.size() / 2));
  TRY(tensor.source->read_at(tensor.bytes.begin + tensor.bytes.size() / 2, bytes));
  return bytes;
}

// Fine-tunes of one model agree in every size.
Status check_same_weights(const std::string& our_path, const std::string& their_path) {
  if (our_path.empty() || !their_path.starts_with('/') || same_file(our_path, their_path))
    return {};
  const Result<GgufFile> ours = gguf_at(our_path);
  const Result<GgufFile> theirs = gguf_at(their_path);
  if (!ours.ok() || !theirs.ok()) return {};
  for (const StoredTensor& tensor : ours->tensors) {
    const auto other = std::ranges::find(theirs->tensors, tensor.name, &StoredTensor::name);
    if (other == theirs->tensors.end()) continue;
    const std::vector<std::byte> sample = TRY(middle_of(tensor));
    if (other->type != tensor.type || sample != TRY(middle_of(*other))) {
      return another_model("the weights of " + tensor.name, our_path, their_path);
    }
  }
  return {};
}

// The language model's own part of a config, which in a multimodal one is nested.
Json language_config(const Json& config) {
  for (const char* key : {"thinker_config", "text_config", "llm_config", "language_config"}) {
    if (config[key].is_object()) return language_config(config[key]);
  }
  return config;
}

// Every size that the files give for the vocabulary.
std::vector<uint64_t> vocabulary_sizes(const ModelFiles& files) {
  const InspectedModel inspected = inspect_model(files);
  const Json config = language_config(inspected.config);
  std::vector<uint64_t> sizes = {traits_of(inspected).embedding_rows,
                                 token_list_of(inspected).texts.size()};
  for (const char* key : {"vocab_size", "padded_vocab_size", "unpadded_vocab_size"})
    sizes.push_back(config[key].count().value_or(0));
  for (const char* name : {"output.weight", "lm_head.weight", "language_model.lm_head.weight"}) {
    const StoredTensor* output = tensor_named(inspected, name);
    if (output != nullptr && output->sizes.size() == 2) sizes.push_back(output->sizes[1]);
  }
  std::erase(sizes, 0);
  if (sizes.empty()) return sizes;  // A tokenizer alone does not tell how far it is padded.
  Findings ignored;
  if (const Result<Vocabulary> words = files.vocabulary(ignored); words.ok())
    sizes.push_back(words->tokens.size());
  return sizes;
}

}  // namespace

Result<ModelFacts> facts_of(const ModelFiles& files, const Model* model) {
  ModelFacts facts;
  const std::vector<StoredTensor> tensors = TRY(files.tensors());
  for (const StoredTensor& tensor : tensors) {
    facts.parameters += element_count(tensor.sizes).value_or(0);
    facts.tensor_bytes += tensor.bytes.size();
    if (tensor.type != nullptr) facts.types.push_back(tensor.type);
  }
  if (const GgufFile* file = files.gguf()) {
    facts.file = file->name;
    const Value* name = file->metadata.find(gguf_architecture_key);
    facts.architecture = name != nullptr ? name->text().value_or("") : "";
    const auto count = [&](const char* key) -> uint64_t {
      const Value* value = file->metadata.find(facts.architecture + key);
      return value != nullptr ? std::max<int64_t>(value->integer().value_or(0), 0) : 0;
    };
    facts.width = count(".embedding_length");
    facts.context = count(".context_length");
  }
  if (model != nullptr) {
    facts.vocabulary = model->config.vocabulary;
    facts.width = model->config.d_model;
    facts.context = model->config.context;
  } else if (const std::vector<uint64_t> sizes = vocabulary_sizes(files); !sizes.empty()) {
    facts.vocabulary = std::ranges::max(sizes);
    facts.least_vocabulary = std::ranges::min(sizes);
  }
  return facts;
}

ModelFacts facts_in_meta(const Json& meta) {
  return {.vocabulary = meta["n_vocab"].count().value_or(0),
          .width = meta["n_embd"].count().value_or(0),
          .parameters = meta["n_params"].count().value_or(0),
          .tensor_bytes = meta["size"].count().value_or(0)};
}

Status check_same_model(const ModelFacts& ours, const ModelFacts& theirs) {
  if (!ours.architecture.empty() && !theirs.architecture.empty() &&
      ours.architecture != theirs.architecture) {
    return another_model("architecture", ours.architecture, theirs.architecture);
  }
  if (theirs.vocabulary != 0 && !ours.allows_vocabulary(theirs.vocabulary))
    return another_model("vocabulary", ours.vocabulary, theirs.vocabulary);
  // Converters add and drop small tensors, and keep norms in f32.
  const double slack = ours.file.empty() ? 0.02 : 0.001;
  for (const auto& [what, field, allowed] :
       {std::tuple("width", &ModelFacts::width, 0.0),
        {"parameters", &ModelFacts::parameters, slack},
        {"bytes of weights", &ModelFacts::tensor_bytes, slack}}) {
    const auto a = static_cast<double>(ours.*field);
    const auto b = static_cast<double>(theirs.*field);
    if (a != 0 && b != 0 && std::abs(a - b) > allowed * a)
      return another_model(what, ours.*field, theirs.*field);
  }
  return check_same_weights(ours.file, theirs.file);
}

Finding identity_unknown() {
  return warning(Code::wrong_model,
                 "the engine tells too little of its model to make sure that it is this one", {},
                 "if every number is wrong, check that first");
}

}  // namespace plumb
