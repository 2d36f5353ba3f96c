#pragma once

#include <string>

#include "base/progress.h"
#include "base/result.h"
#include "hub/http.h"

namespace plumb {

// What the environment says about downloads.
struct HubSettings {
  Url endpoint;
  std::string hub_cache;  // Empty if there is no home folder.
  std::string url_cache;  // Likewise.
  bool offline = false;
  bool token_disabled = false;
  std::string token_source;  // A variable or a file.
  HttpSettings http;
};

std::string hub_cache_folder();  // Empty if there is no home folder.

Result<HubSettings> read_hub_settings(const Timeouts& timeouts, Findings& warnings);

// How to replace a token that the hub refuses.
std::string renew_token(const HubSettings& settings);

// What every step of one pull shares.
struct Pull {
  const HubSettings& settings;
  HttpClient& client;
  bool recheck;
  const Progress& progress;
  Findings& warnings;
};

}  // namespace plumb
