#include <cstring>

#include "base/json_text.h"
#include "fuzz/mutate.h"

namespace plumb::fuzz {
namespace {

Json any_json(const Json& old, Dice& dice) {
  if (old.count() && !dice.one_in(4)) return dice.moved(*old.count());
  if (old.text() && dice.one_in(2))
    return (dice.one_in(2) ? std::string(*old.text()) : "") + dice.word();
  switch (dice.below(9)) {
    case 0: return {};
    case 1: return dice.one_in(2);
    case 2: return dice.real();
    case 3: return static_cast<int64_t>(dice.moved(1));
    case 4: return dice.below(65);
    case 5: return dice.one_in(2) ? Json::Array{old} : Json::Array{};
    case 6: return Json::Object{{dice.one_in(2) ? "type" : dice.word(), dice.word()}};
    default: return dice.word();
  }
}

Json changed(const Json& value, Dice& dice);

Json& value_in(Json& item) { return item; }
Json& value_in(std::pair<std::string, Json>& member) { return member.second; }

template <class Items>
Json changed_within(Items items, typename Items::value_type fresh, Dice& dice) {
  const auto at = items.begin() + static_cast<ptrdiff_t>(dice.below(items.size()));
  switch (dice.below(12)) {
    case 0: items.erase(at); break;
    case 1: items.insert(at, typename Items::value_type(*at)); break;
    case 2: items.erase(at, items.end()); break;  // Short vocabularies are fast ones.
    case 3:
    case 4: items.push_back(std::move(fresh)); break;
    default: value_in(*at) = changed(value_in(*at), dice);
  }
  return items;
}

Json changed(const Json& value, Dice& dice) {
  const bool has_parts = !value.items().empty() || !value.members().empty();
  if (!has_parts || dice.one_in(16)) return any_json(value, dice);
  if (value.is_array()) return changed_within(value.items(), any_json({}, dice), dice);
  return changed_within(value.members(), {dice.word(), any_json({}, dice)}, dice);
}

// Moves the data of a safetensors file, from one tensor on, by `distance`.
Json with_gap(const Json& header, uint64_t distance, Dice& dice) {
  Json::Object entries = header.members();
  const Json::Array& chosen = dice.pick(entries).second["data_offsets"].items();
  const uint64_t from = chosen.empty() ? 0 : dice.pick(chosen).count().value_or(0);
  for (auto& [name, entry] : entries) {
    Json::Array offsets = entry["data_offsets"].items();
    if (offsets.size() != 2 || offsets[0].count() < from) continue;
    for (Json& offset : offsets) offset = offset.count().value_or(0) + distance;
    entry = Json::Object{
        {"dtype", entry["dtype"]}, {"shape", entry["shape"]}, {"data_offsets", offsets}};
  }
  return entries;
}

}  // namespace

bool mutate_json(VirtualFile& file, Dice& dice) {
  uint64_t length = file.bytes.size();
  const size_t start = length > 8 && file.bytes[7] == 0 && file.bytes[8] == '{' ? 8 : 0;
  if (start != 0) std::memcpy(&length, file.bytes.data(), start);
  const Result<Json> json = parse_json(std::string_view(file.bytes).substr(start, length), "");
  if (!json.ok()) return false;
  const bool moves_data = start != 0 && !json->members().empty() && dice.one_in(6);
  const uint64_t gap = moves_data ? dice.boundary() : 0;
  const std::string text =
      to_json_text(moves_data ? with_gap(*json, gap, dice) : changed(*json, dice));
  const uint64_t new_length = text.size();
  file.bytes.replace(start, length, text);
  std::memcpy(file.bytes.data(), &new_length, start);
  if (file.size != 0) file.size += new_length - length + (dice.one_in(4) ? 0 : gap);
  return true;
}

}  // namespace plumb::fuzz
