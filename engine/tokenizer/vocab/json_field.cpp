#include "tokenizer/vocab/json_field.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "base/strings.h"
#include "formats/sniff.h"

namespace plumb {

JsonField JsonField::child(const Json& value, std::string_view step) const {
  JsonField field(value, file_);
  field.path_ = fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", shortened(step, 80));
  return field;
}

JsonField JsonField::operator[](std::string_view key) const { return child((*value_)[key], key); }

JsonField JsonField::item(size_t index) const {
  return child(value_->items()[index], std::to_string(index));
}

JsonField JsonField::member(size_t index) const {
  const auto& [key, value] = value_->members()[index];
  return child(value, key);
}

Result<bool> JsonField::flag(bool if_absent) const {
  if (value_->is_null()) return if_absent;
  if (!value_->boolean()) return expected("true or false");
  return *value_->boolean();
}

Result<std::string_view> JsonField::text() const {
  if (!value_->text()) return expected("a string");
  return *value_->text();
}

Result<size_t> JsonField::length() const {
  if (!value_->is_array()) return expected("an array");
  return value_->items().size();
}

Evidence JsonField::evidence() const {
  return {{"file", file_}, {"key", path_}, {"found", shortened(to_json_text(*value_), 80)}};
}

Finding JsonField::expected(std::string_view what) const {
  Evidence facts = evidence();
  facts.emplace_back("expected", what);
  return failure(Code::bad_tokenizer, "a tokenizer file holds a value that cannot be right",
                 std::move(facts));
}

Finding JsonField::unsupported(std::string message) const {
  return failure(Code::unsupported_feature, std::move(message), evidence());
}

Result<JsonFile> read_if_present(const Folder& folder, std::string_view file) {
  JsonFile read;
  if (!folder.has(file)) return read;
  const SourcePtr source = TRY(folder.open(file));
  read.name = source->name();
  const bool lists_tokens = file == "tokenizer.json" || file == "vocab.json";
  read.value = TRY(read_model_json(*source, lists_tokens ? JsonKind::vocabulary : JsonKind::usual));
  if (!read.value.is_object()) return read.root().expected("an object");
  return read;
}

}  // namespace plumb
