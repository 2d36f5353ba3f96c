#include "hub/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/strings.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/process.h"

namespace plumb {
namespace {

// Empty if `folder` is empty: without a home folder there is no default.
std::string under(const std::string& folder, std::string_view name) {
  return folder.empty() ? "" : join_path(folder, name);
}

std::string text_variable(const char* name, const std::string& otherwise = {}) {
  return environment_variable(name).value_or(otherwise);
}

// huggingface_hub expands "~", so settings written for it rely on that.
std::string path_variable(const char* name, const std::string& otherwise) {
  const std::string path = text_variable(name, otherwise);
  return path.starts_with("~/") ? under(text_variable("HOME"), path.substr(2)) : path;
}

bool flag_variable(const char* name) {
  const std::string value = lower_case(text_variable(name));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

std::string hf_home() {
  return path_variable("HF_HOME",
                       under(path_variable("XDG_CACHE_HOME", "~/.cache"), "huggingface"));
}

std::string read_token(std::string& origin, Findings& warnings) {
  constexpr uint64_t token_limit = 8 << 10;
  origin = text_variable("HF_TOKEN").empty() ? "HUGGING_FACE_HUB_TOKEN" : "HF_TOKEN";
  std::string text = text_variable(origin.c_str());
  if (text.empty()) {
    origin = path_variable("HF_TOKEN_PATH", under(hf_home(), "token"));
    if (!regular_file_size(origin)) return {};
    Result<std::string> stored = read_stream(origin, token_limit);
    if (!stored.ok()) {
      warnings.push_back(warning(
          Code::read_failed, "the token file cannot be read, so none is sent", {{"file", origin}}));
      return {};
    }
    text = stored.take();
  }
  const std::string_view token = trimmed(text);
  if (std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    return std::string(token);
  }
  warnings.push_back(warning(Code::bad_usage,
                             "the token holds blanks or odd characters, so it is not sent",
                             {{"source", origin}}, "copy the token again"));
  return {};
}

double read_stall(double otherwise, Findings& warnings) {
  const auto text = environment_variable("HF_HUB_DOWNLOAD_TIMEOUT");
  if (!text) return otherwise;
  char* end = nullptr;
  const double seconds = std::strtod(text->c_str(), &end);
  if (*end == '\0' && seconds > 0) return std::clamp(seconds, 1.0, 600.0);
  warnings.push_back(warning(Code::bad_usage, "HF_HUB_DOWNLOAD_TIMEOUT is ignored",
                             {{"value", *text}}, "set it to a number of seconds"));
  return otherwise;
}

}  // namespace

std::string hub_cache_folder() {
  return path_variable("HF_HUB_CACHE",
                       path_variable("HUGGINGFACE_HUB_CACHE", under(hf_home(), "hub")));
}

Result<HubSettings> read_hub_settings(const Timeouts& timeouts, Findings& warnings) {
  const auto endpoint = parse_url(text_variable("HF_ENDPOINT", "https://huggingface.co"));
  if (!endpoint) {
    return failure(Code::bad_usage, "HF_ENDPOINT is not an http or https URL",
                   {{"variable", "HF_ENDPOINT"}}, "write it like https://hub.example.org");
  }

  HubSettings settings;
  settings.endpoint = *endpoint;
  settings.hub_cache = hub_cache_folder();
  settings.url_cache = user_cache_folder("urls-v1").value_or("");
  settings.offline = flag_variable("HF_HUB_OFFLINE");
  settings.http.timeouts = timeouts;
  settings.http.timeouts.stall = read_stall(timeouts.stall, warnings);
  settings.http.ca_file = text_variable("CURL_CA_BUNDLE", text_variable("SSL_CERT_FILE"));
  settings.http.ca_folder = text_variable("SSL_CERT_DIR");
  // To huggingface_hub, every token from the environment or a file is implicit.
  settings.token_disabled = flag_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN");
  if (!settings.token_disabled) {
    settings.http.token = read_token(settings.token_source, warnings);
  }
  settings.http.token_refused = std::make_shared<std::atomic<bool>>(false);
  settings.http.token_origin = endpoint->origin;
  return settings;
}

std::string renew_token(const HubSettings& settings) {
  return fmt::format("make a new token at {}, and put it in {}",
                     url_under(settings.endpoint, "settings/tokens").shown(),
                     settings.token_source);
}

}  // namespace plumb
