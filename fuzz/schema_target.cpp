#include "fuzz/schema_target.h"

#include <fstream>
#include <sstream>

#include "base/json_text.h"
#include "fuzz/dice.h"
#include "fuzz/promises.h"
#include "generate/constraints/grammar.h"

namespace plumb::fuzz {
namespace {

constexpr TokenId schema_stop_token = 256;

// Every byte, so that no grammar can lack a token.
std::vector<std::string> schema_pieces() {
  std::vector<std::string> pieces(257);
  for (size_t byte = 0; byte < 256; ++byte) pieces[byte] = static_cast<char>(byte);
  pieces.insert(pieces.end(), {"\xFF<|\"|>", "\xFF<arg_value>", "\xFF</arg_value>", "\",",
                               "\":", "\"}", "\"]", "},", "],", "</", "12", "é"});
  return pieces;
}

// Nothing if it has not ended after some hundred tokens.
std::optional<std::string> random_reply(const Grammar& grammar, Dice dice) {
  static const std::vector<std::string> pieces = schema_pieces();
  const std::unique_ptr<GrammarMatcher> matcher = grammar.start();
  std::vector<TokenId> reply;
  std::string text;
  while (reply.size() < 200) {
    if (!accepted(matcher->follow(reply))) break;
    const Result<std::span<const uint32_t>> mask = matcher->mask();
    if (!accepted(mask)) break;
    std::vector<TokenId> allowed;
    for (TokenId id = 0; id < pieces.size(); ++id) {
      const bool ends_something = id == '"' || id == '}' || id == ']' || id >= schema_stop_token;
      if (((*mask)[id / 32] >> id % 32 & 1) != 0)
        allowed.insert(allowed.end(), ends_something ? 8 : 1, id);
    }
    promise(!allowed.empty(), "a reply can always go on");
    reply.push_back(dice.pick(allowed));
    promise(matcher->allows(reply.back()).take(), "a token of the mask is allowed");
    if (reply.back() == schema_stop_token) return text;
    text += pieces[reply.back()];
  }
  return std::nullopt;
}

}  // namespace

bool follow_schema(const Files& files) {
  static const GrammarCompiler compiler(schema_pieces(), {schema_stop_token});
  constexpr std::string_view styles[] = {"json", "qwen_xml", "glm_xml", "deepseek_xml", "gemma"};
  const std::string& text = files[0].bytes;
  const Result<Json> schema = parse_json(text, "the schema");
  if (!accepted(schema)) return false;
  bool is_enforced = false;
  for (const std::string_view style : {styles[0], styles[1 + text.size() % 4]}) {
    const Result<Json> format = schema_format(*schema, style);
    if (!accepted(format)) {
      promise(format.finding().evidence["keyword"].text().has_value(), "a refusal has a keyword");
      continue;
    }
    is_enforced = true;
    if (!GrammarCompiler::is_built()) continue;
    const auto grammar = compiler.compile(*format);
    promise(accepted(grammar) || grammar.finding().code == Code::limit_exceeded,
            "a schema that is taken compiles");
    if (!grammar.ok()) continue;
    const std::optional<std::string> reply = random_reply(**grammar, Dice(text.size(), {}));
    promise(!reply || style != "json" || parse_json(*reply, "").ok(), "a reply is JSON");
  }
  return is_enforced;
}

void add_schema_seeds(Seeds& seeds) {
  std::stringstream file;
  file << std::ifstream(PLUMB_FIXTURES "/schemas.json").rdbuf();
  const Json schemas = parse_json(file.str(), "schemas.json").take();
  for (const auto& each : schemas.members())
    seeds.insert({"schemas", Files{{"schema.json", to_json_text(each.second)}}});
}

}  // namespace plumb::fuzz
