#include "server/tools/reply_format.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/response_format.h"
#include "server/tools/call_format.h"
#include "server/tools/formats.h"

namespace plumb::server {
namespace {

using namespace formats;

struct ReplyFormat {
  const ReplyMarkup& markup;
  const ReasoningTags* tags;
  Json::Array arguments = {};  // The format for each tool.

  const OfferedTools& offered() const { return markup.offered; }
  const CallSyntax& syntax() const { return offered().syntaxes.front(); }
  bool has_headers() const { return tags != nullptr && !tags->next_message.empty(); }
  Json marker(std::string_view name) const { return text(markup.marks.marked(name)); }

  // One call, or one list of calls, without the first `skipped` parts of its pattern.
  Json calls(size_t skipped = 0) const {
    const bool is_list = !syntax().open.empty();
    const auto pattern = std::span(syntax().call).subspan(is_list ? 0 : skipped);
    Json::Array each;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::string& name = offered().tools[i].name;
      Json::Array headers;
      for (const CallSyntax& other : offered().syntaxes) {
        if (syntax().is_named_in_header())
          headers.push_back(pattern_format(other.header, other, name));
      }
      each.push_back(
          sequence({one_of(headers), pattern_format(pattern, syntax(), name, arguments[i])}));
    }
    Json call = one_of(std::move(each));
    if (!is_list) return call;
    return sequence({pattern_format(std::span(syntax().open).subspan(skipped), syntax()),
                     several(call), pattern_format(syntax().close, syntax())});
  }

  Json several(const Json& call) const {
    if (!offered().is_parallel) return call;
    const Json between = pattern_format(syntax().between_calls, syntax());
    return sequence({call, repeated(sequence({between, call}))});
  }

  Json only_calls() const {
    if (!has_headers())
      return sequence({gap(), syntax().open.empty() ? several(calls()) : calls(), gap()});
    if (syntax().is_named_in_header()) return calls();
    Json::Array headers;
    headers.reserve(arguments.size());
    for (const Tool& tool : offered().tools)
      headers.push_back(pattern_format(syntax().header, syntax(), tool.name));
    return sequence({one_of(std::move(headers)), calls()});
  }

  Json as_answer(const Json& content) const {
    if (!has_headers()) return sequence({gap(), content});
    return sequence(
        {one_of({marker(tags->answer_headers[0]), marker(tags->answer_headers[1])}), content});
  }

  Json free_text() const {
    Json::Array markers = Json::list(offered().openers()).items();
    markers.emplace_back(markup.marks.marked(tags->close));
    return text_without(std::move(markers));
  }

  Json text_or_calls() const {
    if (has_headers()) return one_of({as_answer(free_text()), only_calls()});
    if (syntax().is_bare()) {
      const Json other = sequence({gap(), regex("[^{ \\t\\r\\n]"), text_without({})});
      return one_of({only_calls(), maybe(other)});
    }
    const Json rule = Json::Array{syntax().opener(), calls(1)};
    return Json::Object{
        {"type", "dispatch"}, {"rules", Json::Array(1, rule)}, {"loop", offered().is_parallel}};
  }

  Json reasoning() const {
    if (tags == nullptr) return {};
    const Json rest =
        sequence({text_without({markup.marks.marked(tags->close)}), marker(tags->close)});
    if (has_headers())
      return maybe(sequence({marker(tags->open), rest, marker(tags->next_message)}));
    return markup.start == tags->closed ? maybe(sequence({gap(), marker(tags->open), rest})) : rest;
  }

  // Calls that end the reply may end the reasoning too.
  Json calls_in_reasoning() const {
    if (tags == nullptr || has_headers() || syntax().is_bare()) return {};
    const Json open = markup.start == tags->closed ? sequence({gap(), marker(tags->open)}) : Json();
    return sequence({open, free_text(), only_calls()});
  }
};

}  // namespace

Result<Json> reply_format(const ToolRequest& tools, const Json& answer, ReplyMarkup& markup) {
  OfferedTools& offered = markup.offered;
  if (answer.is_null() && std::ranges::none_of(offered.tools, &Tool::is_enforced)) return Json();
  markup.has_grammar = true;
  ReplyFormat format{markup, reasoning_tags_of(markup.start)};
  if (offered.tools.empty()) return sequence({format.reasoning(), format.as_answer(answer)});

  if (!format.syntax().is_named_in_header())
    offered.syntaxes.erase(offered.syntaxes.begin() + 1, offered.syntaxes.end());
  offered.only_at_start = !answer.is_null();
  for (size_t i = 0; i < offered.tools.size(); ++i) {
    Result<Json> arguments = arguments_format(offered.tools[i], format.syntax());
    if (!arguments.ok()) {
      return refused_format(fmt::format("tools[{}].function.parameters", tools.indices[i]),
                            arguments.finding());
    }
    format.arguments.push_back(arguments.take());
  }
  Json rest = format.only_calls();
  if (!tools.is_forced)
    rest = answer.is_null() ? format.text_or_calls() : one_of({format.as_answer(answer), rest});
  return one_of({sequence({format.reasoning(), rest}), format.calls_in_reasoning()});
}

}  // namespace plumb::server
