#include "hub/url.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <memory>

#include "base/strings.h"
#include "hub/percent_encoding.h"

namespace plumb {
namespace {

std::string part_of(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return {};
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text;
}

// libcurl does the parsing, so that the origin we judge is the one that it will connect to.
std::optional<Url> parse_in_turn(std::initializer_list<std::string_view> references) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle(curl_url(), curl_url_cleanup);
  if (!handle) return std::nullopt;
  for (const std::string_view reference : references) {
    // People paste, and servers send, blanks and other letters that should have been encoded.
    const std::string encoded = percent_encoded(reference, "%:/?#[]@!$&'()*+,;=");
    if (curl_url_set(handle.get(), CURLUPART_URL, encoded.c_str(), 0) != CURLUE_OK) {
      return std::nullopt;
    }
  }
  const std::string port = part_of(handle.get(), CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  Url url{.host = part_of(handle.get(), CURLUPART_HOST)};
  url.origin = lower_case(fmt::format("{}://{}{}{}", part_of(handle.get(), CURLUPART_SCHEME),
                                      url.host, port.empty() ? "" : ":", port));
  if (!has_web_scheme(url.origin)) return std::nullopt;
  url.path = part_of(handle.get(), CURLUPART_PATH);
  url.query = part_of(handle.get(), CURLUPART_QUERY);
  url.fragment = part_of(handle.get(), CURLUPART_FRAGMENT);
  curl_url_set(handle.get(), CURLUPART_FRAGMENT, nullptr, 0);
  url.text = part_of(handle.get(), CURLUPART_URL);
  return url;
}

}  // namespace

std::optional<Url> parse_url(const std::string& text) { return parse_in_turn({text}); }

std::optional<Url> resolve_url(const Url& base, const std::string& reference) {
  return parse_in_turn({base.text, reference});
}

Url url_under(const Url& base, std::string_view path, std::string_view query) {
  const std::string tail = fmt::format("{}{}", base.path.ends_with('/') ? "" : "/", path);
  return {.text = fmt::format("{}{}{}{}", base.text.substr(0, base.text.find('?')), tail,
                              query.empty() ? "" : "?", query),
          .origin = base.origin,
          .host = base.host,
          .path = base.path + tail,
          .query = std::string(query)};
}

}  // namespace plumb
