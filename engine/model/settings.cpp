#include "model/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/limits.h"

namespace plumb {
namespace {

constexpr const char* rope_groups[] = {"rope_scaling", "rope_parameters",
                                       "rope_parameters.full_attention",
                                       "rope_parameters.sliding_attention"};

// Some writers give one value for each layer. If they are all alike, that is the value.
Json collapse(const Value& value) {
  if (value.size() == 0) return Json::Array{};
  const size_t width = value_type_bytes(value.type);
  const std::string_view bytes = value.numbers;
  const bool uniform = width != 0 && bytes.substr(width) == bytes.substr(0, bytes.size() - width);
  if (!value.is_array || uniform) return item_to_json(value, 0);
  Json::Array items;
  for (size_t i = 0; i < std::min<size_t>(value.size(), limits::layers); ++i) {
    items.push_back(item_to_json(value, i));
  }
  return items;
}

}  // namespace

Json item_to_json(const Value& value, size_t index) {
  if (const auto text = value.text(index)) return *text;
  if (const auto boolean = value.boolean(index)) return *boolean;
  if (const auto integer = value.integer(index)) return *integer;
  return value.real(index).value_or(0);
}

Settings::Settings(const Metadata& metadata, std::string_view architecture, std::string file,
                   Findings& faults)
    : faults_(faults),
      dialect_(Dialect::gguf),
      file_(std::move(file)),
      prefix_(fmt::format("{}.", architecture)) {
  for (const auto& [key, value] : metadata.entries()) {
    if (key.starts_with(prefix_)) entries_[key.substr(prefix_.size())] = {collapse(value)};
  }
}

Settings::Settings(const Json& json, std::string file, Findings& faults)
    : faults_(faults), dialect_(Dialect::hugging_face), file_(std::move(file)) {
  for (const auto& [key, value] : json.members()) {
    if (key != "text_config") entries_[key] = {value};
  }
  for (const auto& [key, value] : json["text_config"].members())
    entries_[key == "model_type" ? "text_config.model_type" : key] = {value};
  for (const char* group : rope_groups) add_members(group, false);
}

void Settings::add_members(const std::string& group, bool are_assumed) {
  const auto found = entries_.find(group);
  if (found == entries_.end() || !found->second.value.is_object()) return;
  found->second.is_read = true;
  for (const auto& [key, value] : found->second.value.members())
    entries_[fmt::format("{}.{}", group, key)] = {value, are_assumed};
}

void Settings::assume(const Json& defaults) {
  constexpr const char* rope = "rope_parameters";
  if (!defaults[rope].is_null() && get(rope).is_null() && get("rope_scaling").members().empty()) {
    restate(rope, defaults[rope]);
    for (const char* group : rope_groups) add_members(group, true);
  }
  for (const auto& [key, value] : defaults.members()) {
    if (key != rope) entries_.emplace(key, Entry{value, true});
  }
}

void Settings::rename(std::string_view common, std::string_view own) {
  const auto found = entries_.find(own);
  if (found == entries_.end() && entries_.contains(common)) return;
  own_names_[std::string(common)] = own;
  if (found == entries_.end()) return;
  entries_[std::string(common)] = std::move(found->second);
  entries_.erase(found);
}

std::string Settings::full_name(std::string_view key) const {
  const auto found = own_names_.find(key);
  return prefix_ + (found != own_names_.end() ? found->second : std::string(key));
}

void Settings::restate(std::string_view key, Json value) {
  entries_[std::string(key)] = {std::move(value), true};
}

Json Settings::get(std::string_view key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return {};
  found->second.is_read = true;
  return found->second.value;
}

void Settings::skip(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) get(key);
}

std::vector<std::string> Settings::unread() const {
  std::vector<std::string> keys;
  for (const auto& [key, entry] : entries_) {
    if (!entry.is_read) keys.push_back(key);
  }
  return keys;
}

Result<uint64_t> Settings::count(std::string_view key, uint64_t limit,
                                 std::optional<uint64_t> fallback) const {
  const Json value = get(key);
  if (value.is_null() && fallback) return *fallback;
  if (value.is_null()) return bad(key, "is missing");
  if (value.is_array() && dialect_ == Dialect::gguf) {
    return unsupported(key, "a size that differs from layer to layer");
  }
  // JSON tools that know only doubles write 4096 as 4096.0.
  const double number = value.number().value_or(0);
  if (!(number >= 1) || number != std::floor(number)) return bad(key, "is not a positive integer");
  if (number <= static_cast<double>(limit)) return static_cast<uint64_t>(number);
  Evidence facts = evidence(key);
  facts.emplace_back("limit", limit);
  return failure(Code::limit_exceeded, fmt::format("{} is beyond the limit", full_name(key)),
                 facts);
}

Result<uint64_t> Settings::count_or_zero(std::string_view key, uint64_t limit) const {
  if (get(key).number() == 0) return uint64_t{0};
  return count(key, limit, 0);
}

Result<bool> Settings::flag(std::string_view key, bool fallback) const {
  const Json value = get(key);
  if (value.is_null()) return fallback;
  if (value.boolean()) return *value.boolean();
  if (value.integer()) return *value.integer() != 0;
  return bad(key, "is neither true nor false");
}

Result<float> Settings::scale(std::string_view key, float fallback) const {
  const double value = TRY(real(key, 0, 0));
  if (value == 0) return fallback;
  if (value < 1e-20 || value > 1e20) return bad(key, "is not a factor from 1e-20 to 1e20");
  return static_cast<float>(value);
}

Result<std::vector<Json>> Settings::by_layer(std::string_view key, uint64_t layers) const {
  const Json value = get(key);
  if (value.is_null()) return bad(key, "is missing");
  if (!value.is_array()) return std::vector<Json>(layers, value);
  if (value.items().size() < layers) return bad(key, "does not list every layer");
  std::vector<Json> items(value.items().begin(), value.items().end());
  items.resize(layers);
  return items;
}

Result<std::vector<uint64_t>> Settings::counts(std::string_view key, uint64_t layers,
                                               uint64_t limit) const {
  const std::vector<Json> items = TRY(by_layer(key, layers));
  std::vector<uint64_t> all;
  for (const Json& item : items) {
    all.push_back(item.count().value_or(UINT64_MAX));
    if (all.back() > limit)
      return bad(key, fmt::format("is not from 0 to {} in every layer", limit));
  }
  return all;
}

Result<std::vector<bool>> Settings::flags(std::string_view key, uint64_t layers) const {
  const std::vector<Json> items = TRY(by_layer(key, layers));
  std::vector<bool> all;
  for (const Json& item : items) {
    if (!item.boolean() && !item.number()) return bad(key, "is not true or false in every layer");
    all.push_back(item.boolean().value_or(item.number() != 0));
  }
  return all;
}

Result<double> Settings::real(std::string_view key, double least,
                              std::optional<double> fallback) const {
  const Json value = get(key);
  if (value.is_null() && fallback) return *fallback;
  if (value.is_null()) return bad(key, "is missing");
  const auto number = value.number();
  if (number && *number >= least && *number <= std::numeric_limits<float>::max()) return *number;
  return bad(key, fmt::format("is not a finite number of at least {}", least));
}

Finding Settings::bad(std::string_view key, std::string_view problem) const {
  return failure(Code::bad_metadata, fmt::format("{} {}", full_name(key), problem), evidence(key));
}

Finding Settings::unsupported(std::string_view key, std::string_view feature) const {
  return failure(Code::unsupported_feature,
                 fmt::format("the model uses {}, which Plumbline does not run", feature),
                 evidence(key));
}

Evidence Settings::evidence(std::string_view key) const {
  return {{"file", file_}, {"key", full_name(key)}, {"value", get(key)}};
}

void SettingsWriter::operator()(std::string_view key, Value value) const {
  metadata_.set(fmt::format("{}.{}", architecture_, key), std::move(value));
}

void SettingsWriter::flags(std::string_view key, const std::vector<bool>& by_layer) const {
  (*this)(key, Value{ValueType::boolean, true, std::string(by_layer.begin(), by_layer.end())});
}

void SettingsWriter::counts(std::string_view key, const std::vector<uint64_t>& by_layer) const {
  if (std::ranges::min(by_layer) == std::ranges::max(by_layer)) {
    (*this)(key, by_layer.front());
    return;
  }
  const std::vector<int32_t> items(by_layer.begin(), by_layer.end());
  (*this)(key, Value{ValueType::i32, true,
                     std::string(reinterpret_cast<const char*>(items.data()), 4 * items.size())});
}

void SettingsWriter::erase(std::string_view key) const {
  const std::string name = fmt::format("{}.{}", architecture_, key);
  metadata_.erase_if([&](const Metadata::Entry& entry) { return entry.key == name; });
}

size_t SettingsWriter::items_of(std::string_view key) const {
  const Value* value = metadata_.find(fmt::format("{}.{}", architecture_, key));
  return value != nullptr ? value->size() : 0;
}

}  // namespace plumb
