#include "generate/constraints/string_formats.h"

#include <map>

namespace plumb {
namespace {

std::string date_pattern() {
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d))";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  return "(" + year + "-" + day + R"(|([1-9]\d)" + fourth + "|" + fourth + "00)-02-29)";
}

std::string duration_pattern() {
  const std::string n = R"(\d{1,4})";
  const std::string seconds = n + "S";
  const std::string minutes = n + "M(" + seconds + ")?";
  const std::string time = "T(" + n + "H(" + minutes + ")?|" + minutes + "|" + seconds + ")";
  const std::string months = n + "M(" + n + "D)?";
  const std::string date = "(" + n + "Y(" + months + ")?|" + months + "|" + n + "D)";
  return "P(" + date + "(" + time + ")?|" + time + "|" + n + "W)";
}

std::string ipv6_pattern() {
  const std::string group = "[0-9a-f]{1,4}";
  const std::string few = "(" + group + "(:" + group + "){0,3})?";
  return group + "(:" + group + "){7}|" + few + "::(" + group + "(:" + group + "){0,2})?";
}

std::map<std::string_view, StringFormat> string_formats() {
  const std::string hour = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = hour + R"(:[0-5]\d(\.\d{1,6})?(Z|[+-])" + hour + ")";
  const std::string label = "[a-z0-9]+(-[a-z0-9]+)*";
  const std::string domain = "(" + label + R"(\.)+[a-z]{2,})";
  const std::string email = R"([\w+-]+(\.[\w+-]+)*@)" + domain;
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = octet + R"((\.)" + octet + "){3}";
  const std::string safe = R"(([\w.~!$&()*+,;=:@/?-]|%[0-9A-F]{2})*)";
  const std::string path = "(/" + safe + "(#" + safe + ")?)?";
  const std::string uri =
      "(https?|ftp|wss?)://(" + domain + R"(|localhost)(:[1-9]\d{0,3})?)" + path;
  const std::string reference = uri + R"(|/?[\w.-]+)" + path;
  const std::string pointer = "(/([^~/]|~[01])*)*";
  const auto uuid = [](const std::string& version) {
    return "[0-9a-f]{8}-[0-9a-f]{4}-" + version + "[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}";
  };
  const StringFormat hostname = {"(" + label + R"(\.)*[a-z][a-z0-9]*(-[a-z0-9]+)*)", 63};
  return {{"date", {date_pattern()}},
          {"time", {time}},
          {"date-time", {date_pattern() + "T" + time}},
          {"duration", {duration_pattern()}},
          {"email", {email}},
          {"idn-email", {email}},
          {"hostname", hostname},
          {"idn-hostname", hostname},
          {"ipv4", {ipv4}},
          {"ipv6", {ipv6_pattern()}},
          {"uri", {uri}},
          {"iri", {uri}},
          {"uri-reference", {reference}},
          {"iri-reference", {reference}},
          {"uri-template", {R"(([\w.:/?=&-]|\{\w+\})*)"}},
          {"json-pointer", {pointer}},
          {"relative-json-pointer", {R"((0|[1-9]\d?)(#|)" + pointer + ")"}},
          {"uuid", {uuid("[1-8]")}},
          // These two are pydantic's.
          {"uuid4", {uuid("4")}},
          {"ipvanyaddress", {ipv4 + "|" + ipv6_pattern()}}};
}

}  // namespace

std::optional<StringFormat> string_format(std::string_view name) {
  static const std::map<std::string_view, StringFormat> formats = string_formats();
  const auto found = formats.find(name);
  if (found == formats.end()) return std::nullopt;
  return StringFormat{"^(" + found->second.pattern + ")$", found->second.most_length};
}

}  // namespace plumb
