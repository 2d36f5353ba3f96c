#include "hub/hub.h"

#include "base/strings.h"
#include "hub/cache_folder.h"
#include "hub/checksum.h"
#include "hub/pull_hub.h"
#include "hub/pull_url.h"
#include "hub/remote_tree.h"

namespace plumb {
namespace {

// Empty if the URL pins nothing.
Result<std::string> pinned_sha256(const Url& url) {
  constexpr std::string_view marker = "sha256=";
  const std::string fragment = lower_case(url.fragment);
  if (!fragment.starts_with(marker)) return "";
  std::string digits = fragment.substr(marker.size());
  if (is_hex(digits, sha256_digits)) return digits;
  return failure(Code::bad_usage, "#sha256= must be followed by 64 hexadecimal digits",
                 {{"url", url.shown()}, {"digits", digits.size()}}, "copy the checksum again");
}

// A model on a hub, or else at a plain URL.
struct Address {
  std::optional<HubName> name;
  Url url;
  std::string sha256;

  std::string shown() const { return name ? name->text() : url.shown(); }
};

Result<Address> parse_address(std::string_view model, const HubSettings& settings) {
  if (model.starts_with("hf:")) {
    HubName name = TRY(parse_hub_name(model));
    return Address{.name = std::move(name)};
  }
  const std::optional<Url> url = parse_url(std::string(model));
  if (!url) {  // It is not quoted, since there is no telling which part of it is a password.
    return failure(Code::bad_usage, "the model's address is not a valid http or https URL", {},
                   "check the address, and percent-encode any password in it");
  }
  std::string sha256 = TRY(pinned_sha256(*url));
  return Address{hub_name_of(*url, settings.endpoint), *url, std::move(sha256)};
}

Result<HubSettings> settings_for(const PullOptions& options, Findings& warnings) {
  HubSettings settings = TRY(read_hub_settings(options.timeouts, warnings));
  settings.http.traffic = options.traffic;
  return settings;
}

Result<std::string> pull_address(const Pull& pull, const Address& address, Wanted wanted) {
  if (wanted == Wanted::headers) wanted = Wanted::whole_model;
  if (address.name) return pull_from_hub(pull, *address.name, wanted, address.sha256);
  return pull_from_url(pull, address.url, address.sha256);
}

Result<std::string> cached_copy(HubSettings settings, const Address& address, Wanted wanted,
                                Findings& warnings) {
  settings.offline = true;
  HttpClient unused(settings.http);
  const Progress silent = ignore_progress;
  return pull_address({settings, unused, false, silent, warnings}, address, wanted);
}

// Without downloading, a pinned SHA-256 can only be compared with the one that the server claims.
Status check_pin(const Address& address, const std::string& claimed, Findings& warnings) {
  if (address.sha256.empty()) return {};
  if (claimed.size() == sha256_digits && claimed != address.sha256) {
    return checksum_mismatch(address.shown(), address.sha256, claimed);
  }
  warnings.push_back(note(Code::unsupported_feature,
                          "only headers are fetched, so the file is not hashed for #sha256=",
                          {{"model", address.shown()}}, "to verify it, run plumb check --deep"));
  return {};
}

// A refusal names the token itself.
void warn_of_refused_token(const HubSettings& settings, const Status& outcome, Findings& warnings) {
  if (!*settings.http.token_refused) return;
  if (!outcome.ok() && outcome.finding().code == Code::access_denied) return;
  warnings.push_back(warning(
      Code::access_denied, "the hub refuses the token, which may have expired; going on without it",
      {{"token_source", settings.token_source}}, renew_token(settings)));
}

}  // namespace

Result<std::string> pull_model(std::string_view model, Wanted wanted, const Progress& progress,
                               Findings& warnings, const PullOptions& options) {
  const HubSettings settings = TRY(settings_for(options, warnings));
  const Address address = TRY(parse_address(model, settings));
  HttpClient client(settings.http);
  const Progress report = progress ? progress : ignore_progress;
  Result<std::string> path =
      pull_address({settings, client, options.recheck, report, warnings}, address, wanted);
  warn_of_refused_token(settings, path.status(), warnings);
  return path;
}

Result<Location> reach_model(std::string_view model, Wanted wanted, Findings& warnings,
                             const PullOptions& options) {
  const HubSettings settings = TRY(settings_for(options, warnings));
  const Address address = TRY(parse_address(model, settings));
  if (settings.offline) return TRY(cached_copy(settings, address, wanted, warnings));

  Findings about_copy;
  const Result<std::string> copy = cached_copy(settings, address, wanted, about_copy);
  const Result<RemoteModel> remote = address.name
                                         ? find_on_hub(settings, *address.name, wanted, copy.ok())
                                         : find_at_url(settings, address.url, copy.ok());
  warn_of_refused_token(settings, remote.status(), warnings);
  if (remote.ok()) {
    TRY(check_pin(address, remote->checksum, warnings));
    return remote->location;
  }
  // A web page where a model used to be is most often a network's login page.
  const bool web_page = !address.name && remote.finding().code == Code::not_a_model;
  if (!copy.ok() || !(web_page || allows_cached_copy(remote.finding()))) return remote.status();
  warnings.push_back(cached_copy_used(*copy, remote.finding()));
  warnings.insert(warnings.end(), about_copy.begin(), about_copy.end());
  return *copy;
}

}  // namespace plumb
