#include "diagnose/upstream.h"

#include <string>

#include "base/spelling.h"
#include "base/strings.h"

namespace plumb {
namespace {

#include "diagnose/upstream_names.inc"

constexpr std::string_view transformers_model_types =
#include "diagnose/transformers_model_types.inc"
    ;

template <class Same>
bool any_word(std::string_view words, const Same& same) {
  for (size_t end = 0; (end = words.find(' ')) != std::string_view::npos;
       words.remove_prefix(end + 1)) {
    if (same(words.substr(0, end))) return true;
  }
  return false;
}

bool has_word(std::string_view words, std::string_view name) {
  return any_word(words, [&](std::string_view word) { return word == name; });
}

std::string without_joints(std::string_view name) {
  std::string plain(name.ends_with("_text") ? name.substr(0, name.size() - 5) : name);
  std::erase_if(plain, [](char c) { return c == '_' || c == '-'; });
  return plain;
}

std::string without_digits(std::string name) {
  std::erase_if(name, [](char c) { return (c >= '0' && c <= '9') || c == '.'; });
  return name;
}

std::string_view similar_word(std::string_view words, std::string_view name) {
  const std::string plain = without_joints(lower_case(shortened(name, 80)));
  std::string_view nearest;
  size_t least = plain.size() < 4 ? 1 : 2;  // One slip turns any short name into another.
  any_word(words, [&](std::string_view word) {
    const std::string known = without_joints(word);
    const size_t distance = edit_distance(plain, known);
    // Another number is a family's next version, and no slip.
    if (distance < least && (distance == 0 || without_digits(plain) != without_digits(known))) {
      least = distance;
      nearest = word;
    }
    return least == 0;
  });
  return nearest;
}

}  // namespace

std::string_view upstream_date() { return upstream_names_date; }

std::string_view similar_architecture(std::string_view name) {
  return similar_word(upstream_architectures, name);
}
std::string_view similar_model_type(std::string_view name) {
  return similar_word(transformers_model_types, name);
}
std::string_view similar_pre_tokenizer(std::string_view name) {
  return similar_word(upstream_pre_tokenizers, name);
}
std::string_view similar_tokenizer_model(std::string_view name) {
  return similar_word(upstream_tokenizer_models, name);
}

bool upstream_knows_architecture(std::string_view name) {
  return has_word(upstream_architectures, name);
}
bool upstream_knows_pre_tokenizer(std::string_view name) {
  return has_word(upstream_pre_tokenizers, name);
}
bool upstream_knows_tokenizer_model(std::string_view name) {
  return has_word(upstream_tokenizer_models, name);
}

bool transformers_knows_model_type(std::string_view name) {
  return has_word(transformers_model_types, name);
}

bool upstream_knows_model_type(std::string_view name) {
  const std::string plain = without_joints(name);
  // These are those that llama.cpp's converter renames.
  constexpr std::string_view renamed =
      "cohere deepseekv2 deepseekv3 gptbigcode phi xlmroberta roberta distilbert qwen25vl "
      "qwen25omni ";
  return has_word(renamed, plain) || any_word(upstream_architectures, [&](std::string_view word) {
           return without_joints(word) == plain;
         });
}

}  // namespace plumb
