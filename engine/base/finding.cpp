#include "base/finding.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"

namespace plumb {
namespace {

struct CatalogueEntry {
  std::string_view identifier;
  std::string_view fix;
};

constexpr CatalogueEntry catalogue[] = {
#define CODE(identifier, fix) {#identifier, fix},
#include "base/finding_codes.inc"
#undef CODE
};

const CatalogueEntry& entry(Code code) { return catalogue[static_cast<size_t>(code)]; }

std::string_view severity_name(Severity severity) {
  constexpr std::string_view names[] = {"error", "warning", "note"};
  return names[static_cast<size_t>(severity)];
}

// A finding may quote a file, where one value can be hundreds of megabytes long.
constexpr size_t longest_quote = 1 << 16;

// `room` is what remains for all of it, with a byte for each value.
Json clipped_quote(const Json& value, size_t& room) {
  room -= std::min<size_t>(room, 1);
  if (const auto text = value.text()) {
    const std::string kept = text->size() > room ? shortened(*text, room) : std::string(*text);
    room -= std::min(room, kept.size());
    return kept;
  }
  if (value.is_array()) {
    Json::Array items;
    for (const Json& item : value.items()) {
      if (room == 0) break;
      items.push_back(clipped_quote(item, room));
    }
    return items;
  }
  if (!value.is_object()) return value;
  Json::Object members;
  for (const auto& [key, item] : value.members()) {
    if (room <= key.size()) break;
    room -= key.size();
    members.emplace_back(key, clipped_quote(item, room));
  }
  return members;
}

Finding make(Severity severity, Code code, std::string message, Evidence evidence,
             std::string fix) {
  if (fix.empty()) fix = usual_fix(code);
  for (auto& [name, value] : evidence) {
    size_t room = longest_quote;
    value = clipped_quote(value, room);
  }
  for (std::string* text : {&message, &fix}) {
    if (text->size() > longest_quote) *text = shortened(*text, longest_quote);
  }
  return {code, severity, std::move(message), std::move(evidence), std::move(fix)};
}

}  // namespace

Finding failure(Code code, std::string message, Evidence evidence, std::string fix) {
  return make(Severity::error, code, std::move(message), std::move(evidence), std::move(fix));
}

Finding warning(Code code, std::string message, Evidence evidence, std::string fix) {
  return make(Severity::warning, code, std::move(message), std::move(evidence), std::move(fix));
}

Finding note(Code code, std::string message, Evidence evidence, std::string fix) {
  return make(Severity::note, code, std::move(message), std::move(evidence), std::move(fix));
}

void Finding::add_evidence(std::string name, Json value) {
  Evidence facts = evidence.members();
  facts.emplace_back(std::move(name), std::move(value));
  evidence = std::move(facts);
}

std::string code_name(Code code) {
  std::string name(entry(code).identifier);
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

std::string_view usual_fix(Code code) { return entry(code).fix; }

Json to_json(const Finding& finding) {
  return Json::Object{{"code", code_name(finding.code)},
                      {"severity", severity_name(finding.severity)},
                      {"message", finding.message},
                      {"evidence", finding.evidence.members()},
                      {"fix", finding.fix}};
}

namespace {

// A size keeps its exact count too, since files may differ by a few bytes.
std::string readable(std::string_view name, const Json& value) {
  if (const auto text = value.text()) return std::string(*text);
  const std::optional<uint64_t> count = value.count();
  const double number = value.number().value_or(0);
  if (name.ends_with("bytes") && count >= 10'000U)
    return fmt::format("{} ({})", format_byte_size(count.value_or(0)), count.value_or(0));
  if ((name.ends_with("bytes_per_second") || name.ends_with("bytes_per_s")) && number >= 1e4)
    return number < 999.5e6 ? fmt::format("{:.3g} MB/s", number / 1e6)
                            : fmt::format("{:.3g} GB/s", number / 1e9);
  const bool is_timed = name.ends_with("_ms") || name.ends_with("ms_per_token") ||
                        name.ends_with("seconds") || name.ends_with("_per_s");
  if (!is_timed || count || number <= 0) return to_json_text(value);
  return number < 999.5 ? fmt::format("{:.3g}", number) : fmt::format("{:.0f}", number);
}

}  // namespace

std::string to_text(const Finding& finding) {
  constexpr size_t longest_line = 1000;
  const auto line = [](std::string_view text) { return printable(shortened(text, longest_line)); };
  std::string text = fmt::format("{}[{}]: {}\n", severity_name(finding.severity),
                                 code_name(finding.code), line(finding.message));
  for (const auto& [name, value] : finding.evidence.members()) {
    text += fmt::format("  {} = {}\n", name, line(readable(name, value)));
  }
  return text + fmt::format("fix: {}\nmore: plumb explain {}\n", line(finding.fix),
                            code_name(finding.code));
}

}  // namespace plumb
