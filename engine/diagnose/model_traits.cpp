#include "diagnose/model_traits.h"

#include <algorithm>

namespace plumb {
namespace {

const Value* gguf_value(const InspectedModel& inspected, std::string_view key) {
  return inspected.gguf == nullptr ? nullptr : inspected.gguf->metadata.find(key);
}

const StoredTensor* token_embedding_of(const InspectedModel& inspected) {
  // In this order, since a multimodal model may have several.
  for (const char* name : {"token_embd.weight", "model.embed_tokens.weight",
                           "language_model.model.embed_tokens.weight",
                           "model.language_model.embed_tokens.weight", "embed_tokens.weight",
                           "transformer.wte.weight", "wte.weight", "gpt_neox.embed_in.weight"}) {
    const StoredTensor* tensor = tensor_named(inspected, name);
    if (tensor != nullptr && tensor->sizes.size() == 2) return tensor;
  }
  return nullptr;
}

ModelTraits stated_traits(const InspectedModel& inspected) {
  if (inspected.gguf != nullptr) {
    const std::string name(gguf_text(inspected, gguf_architecture_key));
    const auto count = [&](const char* key) {
      return gguf_count(inspected, name + key).value_or(0);
    };
    const uint64_t blocks = count(".block_count");
    return {.architecture = name,
            .width = count(".embedding_length"),
            .layers = blocks - std::min(blocks, count(".nextn_predict_layers")),
            .deepstack_layers = count(".n_deepstack_layers")};
  }
  if (inspected.dllama_file != nullptr) {
    return {.layers = inspected.dllama_file->header.count(dllama::Key::layers)};
  }
  const Json& config = inspected.config;
  const Json& text = config["text_config"].is_object() ? config["text_config"] : config;
  return {.width = text["hidden_size"].count().value_or(0),
          .layers = text["num_hidden_layers"].count().value_or(0),
          .deepstack_layers = config["vision_config"]["deepstack_visual_indexes"].items().size()};
}

TokenList token_list_from(const Vocabulary& vocabulary) {
  TokenList list{.kind = vocabulary.model == TokenModel::byte_level ? "gpt2" : "llama",
                 .texts = vocabulary.tokens,
                 .kinds = vocabulary.kinds,
                 .bos = vocabulary.bos,
                 .eos = vocabulary.eos,
                 .add_bos = vocabulary.add_bos,
                 .add_eos = vocabulary.add_eos,
                 .declared_stops = vocabulary.stop_tokens,
                 .chat_template = vocabulary.chat_template};
  std::erase_if(list.declared_stops, [&](TokenId id) {
    return std::ranges::binary_search(vocabulary.assumed_stop_tokens, id);
  });
  return list;
}

TokenList token_list_from_keys(const InspectedModel& inspected) {
  const Value* tokens = gguf_value(inspected, "tokenizer.ggml.tokens");
  if (tokens == nullptr || !tokens->is_array) return {};
  const auto id_of = [&](const std::string& name) -> std::optional<TokenId> {
    const auto id = gguf_count(inspected, "tokenizer.ggml." + name + "_token_id");
    if (!id || *id >= tokens->strings.size()) return std::nullopt;
    return static_cast<TokenId>(*id);
  };
  const auto adds = [&](const std::string& name) {
    const Value* value = gguf_value(inspected, "tokenizer.ggml.add_" + name + "_token");
    return value == nullptr ? std::nullopt : value->boolean();
  };
  TokenList list{.kind = gguf_text(inspected, "tokenizer.ggml.model"),
                 .texts = tokens->strings,
                 .bos = id_of("bos"),
                 .eos = id_of("eos"),
                 .add_bos = adds("bos"),
                 .add_eos = adds("eos"),
                 .chat_template = gguf_text(inspected, "tokenizer.chat_template")};
  for (const char* name : {"eos", "eot", "eom"}) {
    if (const auto id = id_of(name)) list.declared_stops.push_back(*id);
  }
  const Value* types = gguf_value(inspected, "tokenizer.ggml.token_type");
  if (types == nullptr || types->size() != list.texts.size()) return list;
  for (size_t id = 0; id < list.texts.size(); ++id) {
    const int64_t type = types->integer(id).value_or(0);
    const bool known = type >= 1 && type <= static_cast<int64_t>(TokenKind::byte);
    list.kinds.push_back(known ? static_cast<TokenKind>(type) : TokenKind::unused);
  }
  return list;
}

}  // namespace

std::string_view architecture_name(const GgufFile& file) {
  const Value* named = file.metadata.find(gguf_architecture_key);
  return named != nullptr ? named->text().value_or("") : "";
}

std::string_view gguf_text(const InspectedModel& inspected, std::string_view key) {
  const Value* value = gguf_value(inspected, key);
  return value == nullptr ? "" : value->text().value_or("");
}

std::optional<uint64_t> gguf_count(const InspectedModel& inspected, std::string_view key) {
  const Value* value = gguf_value(inspected, key);
  const int64_t count = value == nullptr ? -1 : value->integer().value_or(-1);
  return count < 0 ? std::nullopt : std::optional<uint64_t>(count);
}

const StoredTensor* tensor_named(const InspectedModel& inspected, std::string_view name) {
  const auto found = std::ranges::find(inspected.tensors, name, &StoredTensor::name);
  return found == inspected.tensors.end() ? nullptr : &*found;
}

uint64_t axis_size(const StoredTensor& tensor, size_t axis) {
  return axis < tensor.sizes.size() ? tensor.sizes[axis] : 1;
}

const StoredTensor* lone_prediction_input(const InspectedModel& inspected) {
  const StoredTensor* input = nullptr;
  if (inspected.gguf == nullptr || !inspected.complete) return nullptr;
  for (const StoredTensor& tensor : inspected.tensors) {
    if (tensor.name.starts_with("blk.0.")) return nullptr;
    if (input == nullptr && tensor.name.ends_with(".nextn.eh_proj.weight")) input = &tensor;
  }
  return input;
}

ModelTraits traits_of(const InspectedModel& inspected) {
  ModelTraits traits = stated_traits(inspected);
  if (const StoredTensor* embedding = token_embedding_of(inspected)) {
    // The tensor wins over a key that disagrees, so that a companion is not blamed for a bad key.
    if (traits.width == 0 || embedding->name == "token_embd.weight")
      traits.width = embedding->sizes[0];
    traits.embedding_rows = embedding->sizes[1];
  }
  if (inspected.model && traits.architecture.empty()) {
    traits.architecture = inspected.model->architecture->name;
  }
  return traits;
}

TokenList token_list_of(const InspectedModel& inspected) {
  if (!inspected.tokenizer) return token_list_from_keys(inspected);
  TokenList list = token_list_from(inspected.tokenizer->vocabulary());
  if (inspected.gguf != nullptr && gguf_value(inspected, "tokenizer.ggml.token_type") == nullptr) {
    list.kinds.clear();
  }
  return list;
}

}  // namespace plumb
