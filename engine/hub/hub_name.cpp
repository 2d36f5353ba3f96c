#include "hub/hub_name.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/strings.h"
#include "hub/percent_encoding.h"
#include "platform/file.h"

namespace plumb {
namespace {

using Parts = std::span<const std::string_view>;

// "--" separates owner and repository in the name of the cache folder.
bool is_identifier(std::string_view word) {
  return word.size() <= 96 && is_contained_path(word) && percent_encoded(word) == word &&
         word.find("--") == std::string_view::npos;
}

bool is_valid(const HubName& name) {
  return is_identifier(name.owner) && is_identifier(name.repo) &&
         is_contained_path(name.revision) && (name.path.empty() || is_contained_path(name.path));
}

std::string joined(Parts parts) {
  std::string path;
  for (size_t i = 0; i < parts.size(); ++i) path += fmt::format("{}{}", i ? "/" : "", parts[i]);
  return path;
}

// A slash in a revision is written %2F, but the hub's own refs/pr/N and refs/convert/X need not be.
void take_revision_and_path(Parts parts, HubName& name) {
  const bool special =
      parts.size() >= 3 && parts[0] == "refs" && (parts[1] == "pr" || parts[1] == "convert");
  const size_t count = special ? 3 : 1;
  name.revision = percent_decoded(joined(parts.first(count)));
  name.path = joined(parts.subspan(count));
}

std::vector<std::string_view> parts_of(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return path_parts(path);
}

// Cuts :TAG out of a name, from behind the repository or from the end. Git allows no colon in a
// revision, but a file's name may have one.
std::optional<std::string> take_tag(std::string& name) {
  const size_t repo_end = name.find_first_of("@/", name.find('/') + 1);
  const size_t colon = name.find(':') < repo_end ? name.find(':') : name.rfind(':');
  if (colon == std::string::npos) return std::nullopt;
  const size_t end = colon < repo_end ? repo_end : std::string::npos;
  std::string tag = name.substr(colon + 1, end - colon - 1);
  const size_t dot = tag.rfind('.');
  const bool ends_a_file =
      dot != std::string::npos && tag.find_first_of("0123456789", dot) == std::string::npos;
  if (colon > repo_end && (ends_a_file || tag.find('/') != std::string::npos)) return std::nullopt;
  name.erase(colon, tag.size() + 1);
  return tag;
}

bool is_public_hub(const Url& url) {
  const std::string_view host = std::string_view(url.origin).substr(url.origin.find("//") + 2);
  return host == "huggingface.co" || host == "www.huggingface.co" || host == "hf.co";
}

}  // namespace

bool is_contained_path(std::string_view path) {
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; };
  const auto is_name = [](std::string_view part) {
    return !part.empty() && part != "." && part != ".." && part.size() <= 255 &&
           is_allowed_name(part);
  };
  return path.size() <= 1024 && std::ranges::none_of(path, is_odd) &&
         std::ranges::all_of(path_parts(path), is_name);
}

std::string HubName::text() const {
  return fmt::format("hf:{}{}{}{}", id(), revision == "main" ? "" : "@" + percent_encoded(revision),
                     path.empty() ? "" : "/" + path, tag.empty() ? "" : ":" + tag);
}

Result<HubName> parse_hub_name(std::string_view model) {
  std::string rest(model.substr(3));
  if (rest.starts_with("//")) rest.erase(0, 2);  // As huggingface_hub writes it.
  const std::optional<std::string> tag = take_tag(rest);
  std::vector<std::string_view> parts = parts_of(rest);
  HubName name{.tag = tag.value_or("")};
  if (parts.size() >= 2) {
    const size_t at = parts[1].find('@');
    name.owner = parts[0];
    name.repo = parts[1].substr(0, at);
    if (at == std::string_view::npos) {
      name.path = joined(Parts(parts).subspan(2));
    } else {
      parts[1].remove_prefix(at + 1);
      take_revision_and_path(Parts(parts).subspan(1), name);
    }
  }
  if (is_valid(name) && (!tag || is_identifier(*tag))) return name;
  return failure(
      Code::bad_usage, "this is not the name of a model on the hub", {{"model", model}},
      "write hf:OWNER/REPO, with @REVISION, and /FILE or :TAG, after it if you need them");
}

std::optional<HubName> hub_name_of(const Url& url, const Url& endpoint) {
  const bool is_public = is_public_hub(url);
  const std::string root = is_public ? "/" : join_path(endpoint.path, "");
  if ((!is_public && url.origin != endpoint.origin) || !url.path.starts_with(root)) {
    return std::nullopt;
  }
  const auto parts = parts_of(std::string_view(url.path).substr(root.size()));
  if (parts.size() < 2 || parts[0] == "datasets" || parts[0] == "spaces" || parts[0] == "api") {
    return std::nullopt;
  }
  HubName name{.owner = std::string(parts[0]), .repo = std::string(parts[1])};
  if (parts.size() == 2) {
    // A mirror may serve plain files beside its repositories.
    const auto has_ending = [&](const char* ending) { return name.repo.ends_with(ending); };
    const auto endings = {".gguf", ".safetensors", ".bin", ".m"};
    if (!is_public && std::ranges::any_of(endings, has_ending)) return std::nullopt;
  } else {
    const bool in_repo = parts[2] == "resolve" || parts[2] == "blob" || parts[2] == "tree";
    if (!in_repo || parts.size() < 4) return std::nullopt;
    take_revision_and_path(Parts(parts).subspan(3), name);
    name.path = percent_decoded(name.path);
  }
  return is_valid(name) ? std::optional(name) : std::nullopt;
}

}  // namespace plumb
