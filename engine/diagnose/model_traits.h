#pragma once

#include <span>

#include "diagnose/inspected_model.h"

// What can be said of a model in any format, whether or not we run it or its tokenizer.
namespace plumb {

// Empty if the file names none.
std::string_view architecture_name(const GgufFile& file);

// Of a GGUF file. Empty, or nothing, if the key is absent or of another type.
std::string_view gguf_text(const InspectedModel& inspected, std::string_view key);
std::optional<uint64_t> gguf_count(const InspectedModel& inspected, std::string_view key);

const StoredTensor* tensor_named(const InspectedModel& inspected, std::string_view name);
uint64_t axis_size(const StoredTensor& tensor, size_t axis);  // 1 beyond its last axis.

// Of a GGUF file that has only the layers that predict further tokens, the matrix that joins a
// token's embedding with the model's hidden state. Null for any other file.
const StoredTensor* lone_prediction_input(const InspectedModel& inspected);

// Whatever is not known is empty or 0.
struct ModelTraits {
  std::string architecture;  // GGUF's name for it.
  uint64_t width = 0;
  uint64_t layers = 0;
  uint64_t embedding_rows = 0;
  uint64_t deepstack_layers = 0;  // Each takes one more vector of `width` from the projector.
};
ModelTraits traits_of(const InspectedModel& inspected);

// A vocabulary as the files state it. It points into the InspectedModel.
struct TokenList {
  std::string_view kind;  // As in tokenizer.ggml.model.
  std::span<const std::string> texts;
  std::vector<TokenKind> kinds;  // Empty if the file does not say.
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::optional<bool> add_bos;
  std::optional<bool> add_eos;
  std::vector<TokenId> declared_stops;
  std::string_view chat_template;
};
TokenList token_list_of(const InspectedModel& inspected);

}  // namespace plumb
