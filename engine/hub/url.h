#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

// An absolute http or https URL. Its parts stay percent-encoded.
struct Url {
  std::string text;    // All but the fragment. It may hold secrets, so never print it.
  std::string origin;  // "https://host", with the port unless that is the usual one.
  std::string host;
  std::string path;
  std::string query;
  std::string fragment;

  // For findings: no credentials and no query, which may be a signature.
  std::string shown() const { return origin + path; }
};

bool has_web_scheme(std::string_view text);

// Nothing unless the result is a valid http or https URL.
std::optional<Url> parse_url(const std::string& text);
std::optional<Url> resolve_url(const Url& base, const std::string& reference);

// `base` with an encoded path, and perhaps a query, added to its own path.
Url url_under(const Url& base, std::string_view path, std::string_view query = {});

// Empty parts are kept.
std::vector<std::string_view> path_parts(std::string_view path);

}  // namespace plumb
