#include "hub/file_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "hub/cache_folder.h"
#include "hub/gguf_names.h"
#include "hub/hub_name.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr const char* settings_files[] = {
    "config.json",          "generation_config.json",  "tokenizer_config.json",
    "added_tokens.json",    "special_tokens_map.json", "chat_template.jinja",
    "chat_template.json",   "hadamard_packing.json",   "preprocessor_config.json",
    "processor_config.json"};
constexpr std::string_view adapter_weights = "adapter_model.safetensors";
constexpr size_t choices_shown = 64;

bool names_weights(const std::string& path) {
  return lower_case(path).ends_with(".gguf") || path.ends_with(".safetensors") ||
         path.ends_with(".m");
}

// What llama.cpp and ollama take for the tag `latest`.
constexpr std::string_view usual_tag = "Q4_K_M";

std::set<std::string> tags_of(const std::vector<std::string>& models) {
  std::set<std::string> tags;
  for (const std::string& path : models) tags.insert(quantization_tag(path));
  tags.erase("");
  return tags;
}

class Chooser {
 public:
  Chooser(RepoFiles& repo, const HubName& name, Wanted wanted)
      : repo_(repo), name_(name), wanted_(wanted) {}

  Result<FileChoice> choose() {
    const std::string& path = name_.path;
    const bool is_latest = lower_case(name_.tag) == "latest";
    if (!name_.tag.empty() && !is_latest) {
      TRY(choose_by_tag(name_.tag));
    } else if (is_latest && !models_with_tag(gguf_models(paths_in(path)), usual_tag).empty()) {
      TRY(choose_by_tag(usual_tag));
    } else if (path.empty() || !TRY(repo_.has(path))) {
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
    choice_ = {
        .result = path, .searched = choice_.searched, .by_elimination = choice_.by_elimination};
    if (wanted_ != Wanted::headers) return add_parts(split_gguf_parts(path));
    // A split model goes by its first part, which may be the one that is missing.
    for (const std::string& known : repo_.known_paths()) {
      if (TRY(repo_.has(choice_.result))) break;
      if (first_gguf_part(known) == path) choice_.result = known;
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

    choice_.searched = true;
    const std::vector<std::string> models = gguf_models(paths_in(folder));
    if (wanted_ != Wanted::tokenizer_only && models.empty() &&
        TRY(repo_.has(join_path(folder, adapter_weights)))) {
      return choose_safetensors(join_path(folder, adapter_weights));
    }

    if (!names_weights(folder)) TRY(repo_.check_listed());
    choice_.by_elimination = true;
    if (models.size() == 1) return choose_file(models[0]);
    if (!models.empty()) {
      return with_tags(Code::ambiguous_model, "the repository holds several models", models);
    }
    if (!folder.empty() && choice_.files.empty()) {
      return with_choices(Code::file_not_found, "the repository has no such file or model folder",
                          weights_in(""));
    }
    return with_choices(Code::not_a_model,
                        wanted_ == Wanted::tokenizer_only
                            ? "found neither a tokenizer nor a GGUF file in the repository"
                            : "found neither config.json with model.safetensors, nor a GGUF model",
                        weights_in(folder));
  }

  Status choose_by_tag(std::string_view tag) {
    TRY(repo_.check_listed());
    const std::vector<std::string> models = gguf_models(paths_in(name_.path));
    const std::vector<std::string> fitting = models_with_tag(models, tag);
    if (fitting.size() > 1) {
      return with_choices(Code::ambiguous_model, "several models have this tag", fitting);
    }
    if (models.empty()) {
      return with_choices(Code::file_not_found, "a tag picks a GGUF model, and there is none",
                          weights_in(""));
    }
    if (fitting.empty()) return with_tags(Code::file_not_found, "no model has this tag", models);
    choice_.searched = true;
    choice_.by_elimination = lower_case(quantization_tag(fitting[0])) != lower_case(tag);
    return choose_file(fitting[0]);
  }

  Status add_companions(const std::string& folder) {
    for (const char* file : settings_files) TRY(add_if_there(folder, file));
    bool has_tokenizer = TRY(add_if_there(folder, "tokenizer.json"));
    if (!has_tokenizer) {  // Otherwise these two only repeat it.
      has_tokenizer = TRY(add_if_there(folder, "vocab.json"));
      TRY(add_if_there(folder, "merges.txt"));
    }
    if (TRY(add_if_there(folder, "tokenizer.model"))) has_tokenizer = true;
    for (const char* file : {"tiktoken.model", "tekken.json"}) {
      if (!has_tokenizer) has_tokenizer = TRY(add_if_there(folder, file));
    }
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

  std::vector<std::string> paths_in(const std::string& folder) const {
    std::vector<std::string> paths = repo_.known_paths();
    const std::string start = join_path(folder, "");
    std::erase_if(paths, [&](const std::string& path) { return !path.starts_with(start); });
    return paths;
  }

  // A split model counts once.
  std::vector<std::string> weights_in(const std::string& folder) const {
    std::set<std::string> files;
    for (const std::string& path : paths_in(folder)) {
      if (names_weights(path)) files.insert(first_gguf_part(path));
    }
    return {files.begin(), files.end()};
  }

  Finding with_choices(Code code, const char* message, std::vector<std::string> models) const {
    Evidence evidence{{"model", name_.text()}, {"choice_count", models.size()}};
    models.resize(std::min(models.size(), choices_shown));
    evidence.emplace_back("choices", Json::list(models));
    HubName example = name_;
    example.tag.clear();
    example.path = models.empty() ? "FILE.gguf" : models[0];
    return failure(code, message, std::move(evidence),
                   fmt::format("name a GGUF or safetensors file, as in {}", example.text()));
  }

  Finding with_tags(Code code, const char* message, const std::vector<std::string>& models) const {
    Finding finding = with_choices(code, message, models);
    std::set<std::string> tags = tags_of(models);
    if (tags.size() > choices_shown) tags.erase(std::next(tags.begin(), choices_shown), tags.end());
    finding.add_evidence("tags", Json::list(tags));
    const auto picks_one = std::ranges::find_if(
        tags, [&](const std::string& tag) { return models_with_tag(models, tag).size() == 1; });
    if (picks_one == tags.end()) return finding;
    HubName example = name_;
    example.tag = *picks_one;
    finding.fix = fmt::format("give one of the tags, as in {}, or {}", example.text(), finding.fix);
    return finding;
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

}  // namespace plumb
