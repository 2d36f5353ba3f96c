#pragma once

#include "base/json_text.h"
#include "conformance/test_support/expect.h"
#include "generate/constraints/grammar.h"

namespace plumb {

constexpr TokenId stop_after_bytes = 256;

inline Json json_of(std::string_view text) { return must(parse_json(text, "test")); }

// A token for each byte, a stop token, and `more`.
inline std::vector<std::string> byte_pieces(const std::vector<std::string>& more = {}) {
  std::vector<std::string> pieces(257);
  for (int byte = 0; byte < 256; ++byte) pieces[byte] = static_cast<char>(byte);
  pieces.insert(pieces.end(), more.begin(), more.end());
  return pieces;
}

class ByteGrammars : public ::testing::Test {
 protected:
  std::shared_ptr<const Grammar> of_schema(std::string_view schema,
                                           std::string_view style = "json") const {
    return must(compiler.compile(must(schema_format(json_of(schema), style))));
  }

  // The longest piece is taken each time, and the mask has to agree on each.
  bool takes(const Grammar& grammar, std::string_view text) const {
    const auto matcher = grammar.start();
    std::vector<TokenId> ids;
    while (true) {
      TokenId id = text.empty() ? stop_after_bytes : static_cast<uint8_t>(text[0]);
      for (TokenId other = stop_after_bytes + 1; other < pieces.size(); ++other) {
        if (!pieces[other].empty() && text.starts_with(pieces[other])) id = other;
      }
      must(matcher->follow(ids));
      const bool is_allowed = must(matcher->allows(id));
      EXPECT_EQ((must(matcher->mask())[id / 32] >> id % 32 & 1) != 0, is_allowed) << text;
      if (!is_allowed || text.empty()) return is_allowed;
      ids.push_back(id);
      text.remove_prefix(pieces[id].size());
    }
  }

  using Texts = std::vector<std::string>;
  void expect_only(const std::shared_ptr<const Grammar>& grammar, const Texts& good,
                   const Texts& bad) const {
    for (const std::string& text : good) EXPECT_TRUE(takes(*grammar, text)) << text;
    for (const std::string& text : bad) EXPECT_FALSE(takes(*grammar, text)) << text;
  }

  const std::vector<std::string> pieces = byte_pieces(
      {"\xFF<call>", "\xFF</call>", "\xFF<|\"|>", "\xFF<arg_key>", "\xFF</arg_key>",
       "\xFF<arg_value>", "\xFF</arg_value>", "\xFF｜DSML｜", "", "\":", "\",", "ab", "\"}", "10"});
  const GrammarCompiler compiler{pieces, {stop_after_bytes}};
};

}  // namespace plumb
