#include "hub/file_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "hub/cache_folder.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr const char* settings_files[] = {
    "config.json",       "generation_config.json",  "tokenizer_config.json",
    "added_tokens.json", "special_tokens_map.json", "chat_template.jinja",
    "chat_template.json"};
constexpr std::string_view adapter_weights = "adapter_model.safetensors";
constexpr size_t choices_shown = 64;

struct SplitName {
  std::string prefix;
  uint64_t count = 0;

  std::string part(uint64_t number) const {
    return fmt::format("{}-{:05}-of-{:05}.gguf", prefix, number, count);
  }
};

std::optional<SplitName> parse_split_name(const std::string& path) {
  constexpr size_t tail = std::string_view("-00001-of-00003.gguf").size();
  if (path.size() < tail) return std::nullopt;
  const size_t start = path.size() - tail;
  const uint64_t number = parse_count(path.substr(start + 1, 5)).value_or(0);
  SplitName name{path.substr(0, start), parse_count(path.substr(start + 10, 5)).value_or(0)};
  if (number == 0 || number > name.count || name.part(number) != path) return std::nullopt;
  return name;
}

std::string first_part(const std::string& path) {
  const auto split = parse_split_name(path);
  return split ? split->part(1) : path;
}

// Projectors and importance matrices are GGUF files too.
bool is_gguf_model(const std::string& path) {
  const std::string name = lower_case(file_name(path));
  return name.ends_with(".gguf") && name.find("mmproj") == std::string::npos &&
         !name.starts_with("imatrix") && !name.ends_with(".imatrix.gguf");
}

bool is_any_model(const std::string& path) {
  return is_gguf_model(path) || path.ends_with(".safetensors") || path.ends_with(".m");
}

class Chooser {
 public:
  Chooser(RepoFiles& repo, const HubName& name, Wanted wanted)
      : repo_(repo), name_(name), wanted_(wanted) {}

  Result<FileChoice> choose() {
    const std::string& path = name_.path;
    if (path.empty() || !TRY(repo_.has(path))) {
      TRY(choose_in_folder(path));
    } else if (path.ends_with(".safetensors") || path.ends_with(".safetensors.index.json")) {
      TRY(choose_safetensors(path));
    } else {
      TRY(choose_file(path));
    }
    return choice_;
  }

 private:
  Status choose_file(const std::string& path) {
    choice_ = {.result = path};
    if (wanted_ != Wanted::headers) return add_parts(split_gguf_parts(path));
    // A split model goes by its first part, which may be the one that is missing.
    for (const std::string& known : repo_.known_paths()) {
      if (TRY(repo_.has(choice_.result))) break;
      if (first_part(known) == path) choice_.result = known;
    }
    return {};
  }

  Status choose_safetensors(const std::string& path) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    TRY(add_companions(folder));
    choice_.result = wanted_ == Wanted::tokenizer_only ? folder : path;
    if (wanted_ != Wanted::whole_model) return {};
    if (file_name(path) == adapter_weights) TRY(add_if_there(folder, "adapter_config.json"));

    const std::string index =
        path.ends_with(".json") ? path : folder + "model.safetensors.index.json";
    if (file_name(path) != "model.safetensors" && TRY(repo_.has(index))) {
      const std::vector<std::string> shards = TRY(shards_of(index, folder));
      if (path == index || std::ranges::find(shards, path) != shards.end()) {
        choice_.files.push_back(index);
        return add_parts(shards);
      }
    }
    return add_parts({path});
  }

  Status choose_in_folder(const std::string& folder) {
    choice_.result = folder;
    if (wanted_ == Wanted::tokenizer_only) {
      TRY(add_companions(folder));
      if (!choice_.lacks_tokenizer) return {};
    } else if (TRY(repo_.has(join_path(folder, "config.json")))) {
      TRY(add_companions(folder));
      if (TRY(add_if_there(folder, "model.safetensors"))) return {};
      if (TRY(add_if_there(folder, "model.safetensors.index.json"))) {
        if (wanted_ == Wanted::headers) return {};
        return add_parts(TRY(shards_of(choice_.files.back(), folder)));
      }
    }
    if (wanted_ != Wanted::tokenizer_only && models_in(folder, is_gguf_model).empty() &&
        TRY(repo_.has(join_path(folder, adapter_weights)))) {
      return choose_safetensors(join_path(folder, adapter_weights));
    }

    const std::vector<std::string> models = models_in(folder, is_gguf_model);
    if (models.size() == 1) return choose_file(models[0]);
    if (!models.empty()) {
      return with_choices(Code::ambiguous_model, "the repository holds several models", models);
    }
    if (!folder.empty() && choice_.files.empty()) {
      return with_choices(Code::file_not_found, "the repository has no such file or model folder",
                          models_in("", is_any_model));
    }
    return with_choices(Code::not_a_model,
                        wanted_ == Wanted::tokenizer_only
                            ? "found neither a tokenizer nor a GGUF file in the repository"
                            : "found neither config.json with model.safetensors, nor a GGUF file",
                        models_in(folder, is_any_model));
  }

  Status add_companions(const std::string& folder) {
    for (const char* file : settings_files) TRY(add_if_there(folder, file));
    bool has_tokenizer = TRY(add_if_there(folder, "tokenizer.json"));
    if (!has_tokenizer) {  // Otherwise these two only repeat it.
      has_tokenizer = TRY(add_if_there(folder, "vocab.json"));
      TRY(add_if_there(folder, "merges.txt"));
    }
    if (TRY(add_if_there(folder, "tokenizer.model"))) has_tokenizer = true;
    choice_.lacks_tokenizer = !has_tokenizer;
    return {};
  }

  Result<bool> add_if_there(const std::string& folder, std::string_view file) {
    const std::string path = join_path(folder, file);
    if (!TRY(repo_.has(path))) return false;
    choice_.files.push_back(path);
    return true;
  }

  Status add_parts(const std::vector<std::string>& parts) {
    for (const std::string& part : parts) {
      if (TRY(add_if_there("", part))) continue;
      return failure(Code::missing_shard, fmt::format("the part {} is missing", part),
                     {{"model", name_.text()}, {"file", part}, {"parts", parts.size()}},
                     "the upload may be unfinished; try later, or another revision");
    }
    return {};
  }

  Result<std::vector<std::string>> shards_of(const std::string& index, const std::string& folder) {
    const Json content = TRY(repo_.read_index(index));
    std::set<std::string> shards;
    for (const auto& [tensor, shard] : content["weight_map"].members()) {
      const std::string_view file = shard.text().value_or("");
      if (!is_contained_path(file)) {
        return bad_index("the index names a shard outside its folder",
                         {{"file", index}, {"shard", shortened(file, 200)}});
      }
      shards.insert(join_path(folder, file));
    }
    if (shards.empty()) return bad_index("the index names no shards", {{"file", index}});
    return std::vector(shards.begin(), shards.end());
  }

  static Finding bad_index(const char* message, Evidence evidence) {
    return failure(Code::bad_metadata, message, std::move(evidence),
                   "use another revision or copy of the model");
  }

  // A split model counts once.
  std::vector<std::string> models_in(const std::string& folder,
                                     bool (*is_model)(const std::string&)) const {
    std::set<std::string> models;
    for (const std::string& path : repo_.known_paths()) {
      if (path.starts_with(join_path(folder, "")) && is_model(path)) {
        models.insert(first_part(path));
      }
    }
    return {models.begin(), models.end()};
  }

  Finding with_choices(Code code, const char* message, std::vector<std::string> models) const {
    Evidence evidence{{"model", name_.text()}, {"choice_count", models.size()}};
    models.resize(std::min(models.size(), choices_shown));
    evidence.emplace_back("choices", Json::list(models));
    HubName example = name_;
    example.path = models.empty() ? "FILE.gguf" : models[0];
    return failure(code, message, std::move(evidence),
                   fmt::format("name a GGUF or safetensors file, as in {}", example.text()));
  }

  RepoFiles& repo_;
  const HubName& name_;
  Wanted wanted_;
  FileChoice choice_;
};

}  // namespace

Result<FileChoice> choose_files(RepoFiles& repo, const HubName& name, Wanted wanted) {
  return Chooser(repo, name, wanted).choose();
}

std::vector<std::string> split_gguf_parts(const std::string& path) {
  const auto split = parse_split_name(path);
  if (!split) return {path};
  std::vector<std::string> parts;
  for (uint64_t number = 1; number <= split->count; ++number) parts.push_back(split->part(number));
  return parts;
}

}  // namespace plumb
