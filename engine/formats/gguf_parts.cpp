#include "formats/gguf_parts.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "base/strings.h"

namespace plumb {
namespace {

constexpr size_t part_digits = 5;
constexpr uint64_t most_parts = 99999;

struct SplitKeys {
  uint64_t number = 0;  // From 1, as in names.
  uint64_t count = 0;
  std::optional<uint64_t> tensors;  // Of all parts together.
};

Result<std::optional<uint64_t>> split_key(const GgufFile& file, std::string_view key,
                                          uint64_t most) {
  const Value* value = file.metadata.find(key);
  if (value == nullptr) return std::optional<uint64_t>();
  const int64_t number = value->is_array ? -1 : value->integer().value_or(-1);
  if (number >= 0 && static_cast<uint64_t>(number) <= most) return std::optional<uint64_t>(number);
  return failure(Code::bad_metadata, fmt::format("{} is not an integer from 0 to {}", key, most),
                 {{"file", file.name}, {"key", key}});
}

Result<SplitKeys> split_keys(const GgufFile& file) {
  SplitKeys keys;
  keys.count = TRY(part_count(file));
  keys.number = 1;
  if (keys.count == 1) return keys;
  keys.number += TRY(split_key(file, "split.no", keys.count - 1)).value_or(0);
  keys.tensors = TRY(split_key(file, "split.tensors.count", limits::tensors));
  return keys;
}

Status check_part_is_as_named(const GgufFile& part, const SplitKeys& keys, uint64_t number,
                              uint64_t count) {
  if (keys.number == number && keys.count == count) return {};
  return failure(Code::shard_mismatch,
                 fmt::format("the file named as part {} of {} says that it is part {} of {}",
                             number, count, keys.number, keys.count),
                 {{"file", part.name},
                  {"part", keys.number},
                  {"parts", keys.count},
                  {"expected_part", number},
                  {"expected_parts", count}});
}

Status check_parts_are_there(const Folder& folder, const PartName& name) {
  constexpr size_t most_listed = 64;
  Json::Array missing;
  uint64_t count = 0;
  for (uint64_t number = 1; number <= name.count; ++number) {
    if (folder.has(name.of_part(number))) continue;
    if (++count <= most_listed) missing.emplace_back(name.of_part(number));
  }
  if (count == 0) return {};
  return failure(Code::missing_shard,
                 fmt::format("the folder lacks {} of the model's {} parts", count, name.count),
                 {{"folder", folder.name()},
                  {"missing", missing},
                  {"missing_count", count},
                  {"shards", name.count}});
}

Finding renamed_part(const GgufFile& part, const SplitKeys& keys) {
  const PartName example{"NAME-", keys.number, keys.count, ".gguf"};
  return failure(
      Code::missing_shard,
      fmt::format("the file is part {} of {}, and its name does not lead to the others",
                  keys.number, keys.count),
      {{"file", part.name}, {"part", keys.number}, {"shards", keys.count}},
      fmt::format("put all parts in one folder, with names like {}", example.of_part(keys.number)));
}

// The other parts are not missing if they lie behind this one in the same file.
bool blame_joining(Findings& faults, const GgufFile& part, const SplitKeys& keys) {
  const auto joined = std::ranges::find_if(part.faults, [](const Finding& fault) {
    return fault.severity == Severity::warning && fault.evidence["second_copy_offset"].count();
  });
  if (joined == part.faults.end() || keys.number == keys.count) return false;
  Finding finding = *joined;
  const uint64_t length = finding.evidence["second_copy_offset"].count().value();
  finding.severity = Severity::error;
  finding.message = fmt::format(
      "the file is part {} of {} with another joined to its end, but each part has to be a file "
      "of its own",
      keys.number, keys.count);
  finding.add_evidence("part", keys.number);
  finding.add_evidence("shards", keys.count);
  finding.fix = fmt::format(
      "cut them apart: head -c {} FILE > {}; tail -c +{} FILE > {}; then check the second", length,
      PartName{"NAME-", 1, keys.count, ".gguf"}.of_part(keys.number), length + 1,
      PartName{"NAME-", 1, keys.count, ".gguf"}.of_part(keys.number + 1));
  faults = {std::move(finding)};
  return true;
}

Finding wrong_tensor_total(const GgufFile& part, uint64_t total, uint64_t expected) {
  return failure(Code::shard_mismatch, "the parts disagree on how many tensors the model has",
                 {{"file", part.name}, {"tensors", total}, {"expected_tensors", expected}});
}

Result<GgufFile> read_part(const Folder& folder, const PartName& name, uint64_t number,
                           const SplitKeys& given) {
  const SourcePtr source = TRY(folder.open(name.of_part(number)));
  GgufFile part = TRY(examine_gguf(source));
  const SplitKeys keys = TRY(split_keys(part));
  TRY(check_part_is_as_named(part, keys, number, name.count));
  if (keys.tensors && given.tensors && keys.tensors != given.tensors) {
    return wrong_tensor_total(part, *keys.tensors, *given.tensors);
  }
  return part;
}

}  // namespace

std::string PartName::of_part(uint64_t other_number) const {
  return fmt::format("{}{:05}-of-{:05}{}", before, other_number, count, after);
}

std::optional<PartName> parse_part_name(std::string_view file_name) {
  constexpr std::string_view joint = "-of-";
  const size_t at = file_name.rfind(joint);
  if (at == std::string_view::npos || at < part_digits) return std::nullopt;
  const std::string_view rest = file_name.substr(at + joint.size());
  if (rest.size() < part_digits) return std::nullopt;
  const auto number = parse_count(file_name.substr(at - part_digits, part_digits));
  const auto count = parse_count(rest.substr(0, part_digits));
  if (!number || !count || *number == 0 || *number > *count) return std::nullopt;
  return PartName{std::string(file_name.substr(0, at - part_digits)), *number, *count,
                  std::string(rest.substr(part_digits))};
}

bool is_split_key(std::string_view key) { return key.starts_with("split."); }

// Merging leaves the key in place, as 0.
Result<uint64_t> part_count(const GgufFile& file) {
  return std::max<uint64_t>(1, TRY(split_key(file, "split.count", most_parts)).value_or(1));
}

Result<PartName> name_as_part(const GgufFile& file, std::string before) {
  const SplitKeys keys = TRY(split_keys(file));
  return PartName{std::move(before), keys.number, keys.count, ".gguf"};
}

Result<JoinedGguf> join_parts(const GgufFile& given, const Folder& folder,
                              std::string_view file_name) {
  const SplitKeys keys = TRY(split_keys(given));
  const std::optional<PartName> name = parse_part_name(file_name);
  JoinedGguf joined{given};
  GgufFile& whole = joined.file;
  const Status named = name ? check_part_is_as_named(given, keys, name->number, name->count)
                            : renamed_part(given, keys);
  const Status there = named.ok() ? check_parts_are_there(folder, *name) : named;
  const bool concatenated = !there.ok() && blame_joining(whole.faults, given, keys);
  if (concatenated || !named.ok()) {
    whole.complete = false;
    if (!concatenated) whole.faults.insert(whole.faults.begin(), named.finding());
    joined.parts = {given.name};
    return joined;
  }

  Findings faults;
  if (!there.ok()) faults.push_back(there.finding());
  std::vector<StoredTensor> tensors;
  TensorTally tally;
  bool back_to_back = true;
  for (uint64_t number = 1; number <= name->count; ++number) {
    if (number != name->number && !folder.has(name->of_part(number))) continue;
    Result<GgufFile> part = number == name->number ? given : read_part(folder, *name, number, keys);
    if (!part.ok()) {
      if (part.finding().code == Code::interrupted) return part.status();
      faults.push_back(part.finding());
      continue;
    }
    TRY(tally.add(part->tensors));
    joined.parts.push_back(part->name);
    back_to_back &= part->back_to_back;
    std::ranges::move(part->tensors, std::back_inserter(tensors));
    std::ranges::move(part->faults, std::back_inserter(faults));
    if (number == 1) whole = part.take();
  }
  whole.complete = joined.parts.size() == name->count;
  if (const Status unique = check_unique_names(tensors); !unique.ok()) {
    faults.push_back(unique.finding());
  } else if (whole.complete && keys.tensors && *keys.tensors != tensors.size()) {
    faults.push_back(wrong_tensor_total(given, tensors.size(), *keys.tensors));
  }
  whole.tensors = std::move(tensors);
  whole.faults = std::move(faults);
  whole.back_to_back = back_to_back;
  whole.parts = name->count;
  whole.given_part = name->number;
  return joined;
}

}  // namespace plumb
