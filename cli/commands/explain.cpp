#include <fmt/core.h>

#include "base/finding_catalogue.h"
#include "base/limits.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "cli/commands/commands.h"
#include "platform/file.h"

namespace plumb {
namespace {

Status list_codes(Console& console) {
  Json::Array codes;
  std::string text;
  for (const Explanation& entry : explanations()) {
    codes.push_back(to_json(entry));
    text += fmt::format("{:24} {}\n", code_name(entry.code), entry.summary);
  }
  console.set("codes", std::move(codes));
  return console.print(text);
}

Finding nothing_to_explain(const std::string& query) {
  const std::vector<std::string> similar = similar_codes(query);
  Finding finding =
      failure(Code::bad_usage, "that is neither a code nor an error that we know",
              {{"given", shortened(query, 200)}},
              "an engine often names the cause some lines higher, so try plumb explain - < LOG. "
              "plumb check MODEL examines a model, and plumb explain lists the codes");
  if (similar.empty()) return finding;
  finding.add_evidence("similar", Json::list(similar));
  finding.fix = fmt::format("did you mean {}?", comma_list(similar, std::identity()));
  return finding;
}

}  // namespace

Status explain_command(const Options& options, Console& console) {
  if (options.markdown) {
    const std::string page = catalogue_as_markdown();
    console.set("text", page);
    return console.print(page);
  }
  if (options.topic.empty()) return list_codes(console);

  std::string query;
  for (const std::string& word : options.topic) query += (query.empty() ? "" : " ") + word;
  if (query == "-") query = decode_text_file(TRY(read_stream(query, limits::text_bytes)));
  const std::vector<const Explanation*> found = find_explanations(query);
  if (found.empty()) return nothing_to_explain(query);

  const Json best = to_json(*found.front());
  for (const auto& [field, value] : best.members()) console.set(field, value);
  std::string text = to_text(*found.front());
  Json::Array others;
  for (const Explanation* other : std::span(found).subspan(1)) {
    others.emplace_back(code_name(other->code));
    text += fmt::format("\nThe same error may mean {}", to_text(*other));
  }
  if (!others.empty()) text += "\nplumb check MODEL tells which it is.\n";
  console.set("also", std::move(others));
  return console.print(text);
}

}  // namespace plumb
