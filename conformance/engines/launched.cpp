#include "conformance/engines/launched.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/strings.h"

namespace plumb {
namespace {

std::vector<std::string_view> last_lines(std::string_view log, size_t most) {
  std::vector<std::string_view> lines = lines_in(log);
  std::erase_if(lines, [](std::string_view line) { return trimmed(line).empty(); });
  if (lines.size() > most) lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(most));
  return lines;
}

// A line near the log's end that reads like an error. A progress log that just stops has none.
std::optional<std::string_view> reason_in(std::string_view log) {
  constexpr std::string_view signs[] = {
      "error",    "fail",        "invalid",   "missing",   "cannot",     "can't",   "could not",
      "couldn't", "unable",      "not found", "no such",   "corrupt",    "truncat", "incomplete",
      "unknown",  "unsupported", "exception", "too short", "unexpected", "refus"};
  for (const std::string_view line : last_lines(log, 12)) {
    const std::string plain = lower_case(line);
    if (std::ranges::any_of(signs,
                            [&](auto sign) { return plain.find(sign) != std::string::npos; }))
      return line;
  }
  return std::nullopt;
}

Finding with_last_lines(Finding finding, std::string_view log) {
  Json::Array lines;
  for (const std::string_view line : last_lines(log, 12))
    lines.emplace_back(shortened(trimmed(line), 300));
  if (!lines.empty()) finding.add_evidence("last_lines", std::move(lines));
  return finding;
}

}  // namespace

Result<std::unique_ptr<Service>> launch_engine(const std::vector<std::string>& words,
                                               bool dialogue) {
  auto service = start_service(words, dialogue);
  if (service.ok()) return service;
  return failure(Code::engine_unreachable, "the engine cannot be started",
                 {{"program", words.front()}, {"reason", service.finding().evidence["reason"]}},
                 "give the program's full path");
}

Finding engine_ended(const std::string& ending, std::string_view log, bool while_loading) {
  if (ending == "exit status 126" || ending == "exit status 127") {  // From a shell, or from env.
    return with_last_lines(failure(Code::engine_unreachable, "the engine cannot be started",
                                   {{"ending", ending}}, "give the program's full path"),
                           log);
  }
  const uint64_t status = parse_count(ending.substr(ending.rfind(' ') + 1)).value_or(0);
  constexpr uint64_t shell_signals = 128;  // A script passes a signal on as this plus its number.
  const bool by_signal = status > shell_signals && status <= shell_signals + 64;
  const auto reason = reason_in(log);
  if (while_loading && reason && status != 0 && !by_signal) {
    Finding refusal = engine_refused(*reason);
    refusal.add_evidence("ending", ending);
    return with_last_lines(std::move(refusal), log);
  }
  const std::string how =
      by_signal ? fmt::format("{}, which stands for signal {}", ending, status - shell_signals)
                : ending;
  const auto last = last_lines(log, 1);
  return with_last_lines(
      failure(
          Code::engine_died,
          fmt::format("the engine ended with {}{}, {}", how, while_loading ? " while loading" : "",
                      last.empty() ? "without a word"
                                   : "after \"" + shortened(trimmed(last[0]), 200) + "\""),
          {{"ending", ending}}),
      log);
}

Finding engine_hung(double seconds, std::string_view log) {
  return with_last_lines(
      failure(Code::engine_hung, fmt::format("the engine hangs: no answer in {:.3g} s", seconds),
              {{"timeout_seconds", seconds}}),
      log);
}

bool says_too_long(const Finding& finding) {
  const std::string reason = lower_case(finding.evidence["reason"].text().value_or(""));
  const auto mentions = [&](const char* word) { return reason.find(word) != std::string::npos; };
  return finding.code == Code::engine_refused &&
         std::ranges::any_of(std::array{"context", "long", "length", "exceed", "too large"},
                             mentions);
}

Finding engine_refused(std::string_view reason) {
  const std::string words = shortened(trimmed(reason), 300);
  return failure(Code::engine_refused, "the engine refuses: " + words, {{"reason", words}});
}

}  // namespace plumb
