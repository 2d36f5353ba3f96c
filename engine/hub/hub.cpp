#include "hub/hub.h"

#include "base/strings.h"
#include "hub/checksum.h"
#include "hub/pull_hub.h"
#include "hub/pull_url.h"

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

}  // namespace

bool is_remote_model(std::string_view model) {
  return model.starts_with("hf:") || has_web_scheme(model);
}

Result<std::string> pull_model(std::string_view model, Wanted wanted, const Progress& progress,
                               Findings& warnings, const PullOptions& options) {
  const HubSettings settings = TRY(read_hub_settings(options.patience, warnings));
  HttpClient client(settings.http);
  const Progress report = progress ? progress : ignore_progress;
  const Pull pull{settings, client, options.recheck, report, warnings};

  if (model.starts_with("hf:")) {
    const HubName name = TRY(parse_hub_name(model));
    return pull_from_hub(pull, name, wanted, "");
  }
  const std::optional<Url> url = parse_url(std::string(model));
  if (!url) {  // It is not quoted, since there is no telling which part of it is a password.
    return failure(Code::bad_usage, "the model's address is not a valid http or https URL", {},
                   "check the address, and percent-encode any password in it");
  }
  const std::string sha256 = TRY(pinned_sha256(*url));
  if (const auto name = hub_name_of(*url, settings.endpoint)) {
    return pull_from_hub(pull, *name, wanted, sha256);
  }
  return pull_from_url(pull, *url, sha256);
}

}  // namespace plumb
