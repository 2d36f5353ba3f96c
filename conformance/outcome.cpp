#include "conformance/outcome.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"

namespace plumb {
namespace {

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    escaped += std::string_view("<>&\"").find(c) != std::string_view::npos
                   ? fmt::format("&#{};", int{c})
                   : std::string(1, c);
  }
  for (const std::string_view forbidden : {"\xEF\xBF\xBE", "\xEF\xBF\xBF"}) {
    for (size_t at = 0; (at = escaped.find(forbidden, at)) != std::string::npos;)
      escaped.replace(at, 3, "?");
  }
  return escaped;
}

std::string test_case(std::string_view suite, std::string_view name, double seconds,
                      std::string_view tag, std::string_view detail) {
  const std::string inside = tag.empty()
                                 ? fmt::format("<system-out>{}</system-out>", xml_text(detail))
                                 : fmt::format("<{} message=\"{}\"/>", tag, xml_text(detail));
  return fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n",
                     xml_text(suite), xml_text(name), seconds, inside);
}

bool any_was_judged(std::span<const Outcome> outcomes) {
  const auto skipped = [](const Outcome& each) { return each.judgement.verdict == Verdict::skip; };
  const bool all_ran = std::ranges::none_of(outcomes, skipped);
  return std::ranges::any_of(outcomes, [&](const Outcome& each) {
    return !skipped(each) && (!each.judgement.is_preliminary || all_ran);
  });
}

}  // namespace

Json to_json(const Outcome& outcome) {
  const Judgement& judgement = outcome.judgement;
  Json::Object fields = {{"name", outcome.name},
                         {"verdict", verdict_name(judgement.verdict)},
                         {"detail", judgement.detail}};
  if (outcome.expected_to_fail) fields.emplace_back("expected_to_fail", true);
  fields.insert(fields.end(), judgement.facts.begin(), judgement.facts.end());
  return fields;
}

bool any_compared_logits(std::span<const Outcome> outcomes) {
  return std::ranges::any_of(outcomes,
                             [](const Outcome& each) { return each.judgement.compared_logits; });
}

std::string LogitReach::words() const {
  std::string text = fmt::format("logits were compared up to position {}", last_position);
  if (context) text += fmt::format(" of a context of {}", *context);
  if (is_quick) return text + "; the quick run has no long case, and --full has them";
  return has_left_out ? text + "; --full goes on from there" : text;
}

std::optional<LogitReach> reach_of(std::span<const Outcome> outcomes) {
  if (!any_compared_logits(outcomes)) return std::nullopt;
  LogitReach reach;
  for (const Outcome& each : outcomes) {
    const Json facts = each.judgement.facts;
    reach.has_left_out |= !facts["left_out"].is_null();
    reach.is_quick |= facts["left_out"].text() == "quick";
    if (!each.judgement.compared_logits) continue;
    reach.last_position = std::max(reach.last_position, facts["last_position"].count().value_or(0));
    reach.context = std::max(reach.context, facts["context"].count());
  }
  return reach;
}

Status check_judged(std::span<const Outcome> outcomes, const std::string& filter) {
  if (std::ranges::any_of(outcomes, &Outcome::is_new_failure)) return {};
  if (!any_was_judged(outcomes)) {
    return note(Code::conformance_failed, "no case could be judged", {{"filter", filter}},
                "see why the cases were skipped, or choose more of them");
  }
  const auto first = std::ranges::find_if(outcomes, &Outcome::is_logit_case);
  if (first == outcomes.end() || any_compared_logits(outcomes)) return {};
  const bool has_second = std::ranges::any_of(outcomes, [](const Outcome& each) {
    return each.is_logit_case && matches_pattern("*against/*", each.name);
  });
  return note(
      Code::conformance_failed, "no logits were compared, so the engine could not be judged",
      {{"case", first->name}, {"reason", first->judgement.detail}},
      fmt::format("where there is no reference, install transformers, or give --golden or "
                  "--against; to ask only about the other cases, add --exclude '*logits/*'{}",
                  has_second ? " --exclude '*against/early' --exclude '*against/late'" : ""));
}

void keep_cases_named(std::string_view part, std::vector<Case>& cases) {
  std::erase_if(cases, [&](const Case& each) { return each.name.find(part) == std::string::npos; });
}

void add_if_new(Finding finding, Findings& findings) {
  if (std::ranges::count(findings, finding.message, &Finding::message) == 0)
    findings.push_back(std::move(finding));
}

Finding cases_failed(uint64_t failed, uint64_t cases) {
  return failure(Code::conformance_failed, fmt::format("{} of {} cases failed", failed, cases),
                 {{"failed", failed}});
}

std::string junit_xml(std::string_view suite, std::span<const Outcome> outcomes,
                      const Status& ending) {
  std::string cases;
  size_t failures = 0;
  size_t skipped = 0;
  double seconds = 0;
  for (const Outcome& each : outcomes) {
    const bool is_skip = each.judgement.verdict == Verdict::skip || each.is_known_failure();
    const bool is_failure = !is_skip && each.judgement.verdict == Verdict::fail;
    skipped += is_skip ? 1 : 0;
    failures += is_failure ? 1 : 0;
    seconds += each.seconds;
    const char* otherwise = is_failure ? "failure" : "";
    cases +=
        test_case(suite, each.name, each.seconds, is_skip ? "skipped" : otherwise,
                  (each.is_known_failure() ? "expected failure: " : "") + each.judgement.detail);
  }
  const size_t errors = ending.ok() ? 0 : 1;
  if (errors != 0)
    cases +=
        test_case(suite, code_name(ending.finding().code), 0, "error", ending.finding().message);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" "
      "time=\"{:.3f}\">\n"
      "{}  </testsuite>\n</testsuites>\n",
      xml_text(suite), outcomes.size() + errors, failures, errors, skipped, seconds, cases);
}

std::vector<std::string> case_patterns(std::string_view text) {
  std::vector<std::string> patterns;
  for (const std::string_view line : lines_in(text)) {
    const std::string_view pattern = trimmed(line.substr(0, line.find('#')));
    if (!pattern.empty()) patterns.emplace_back(pattern);
  }
  return patterns;
}

bool matches_pattern(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  for (pattern.remove_prefix(star + 1); (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    const size_t at = name.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    name.remove_prefix(at + star);
  }
  return name.ends_with(pattern);
}

}  // namespace plumb
