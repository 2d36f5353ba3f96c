#pragma once

#include <string>
#include <vector>

#include "base/json_text.h"
#include "conformance/tests/support/expect.h"
#include "platform/file.h"
#include "text/tokenizer.h"

namespace plumb {

using Ids = std::vector<TokenId>;

inline Vocabulary fixture_vocabulary(const std::string& name) {
  Findings warnings;
  const auto folder = disk_folder(PLUMB_FIXTURES "/tokenizers/" + name);
  Vocabulary vocabulary = must(vocabulary_from_hugging_face(*folder, warnings));
  for (const Finding& finding : warnings) ADD_FAILURE() << to_text(finding);
  return vocabulary;
}

inline Ids encode(const Tokenizer& tokenizer, std::string_view text, EncodeOptions options = {}) {
  Findings warnings;
  return must(tokenizer.encode(text, options, warnings));
}

inline Ids encode(const Vocabulary& vocabulary, std::string_view text) {
  return encode(*must(Tokenizer::create(vocabulary)), text);
}

// One piece of evidence from each finding, as a JSON list.
inline std::string evidence_of(const Findings& findings, std::string_view name) {
  Json::Array values;
  for (const Finding& finding : findings) values.push_back(finding.evidence[name]);
  return to_json_text(values);
}

}  // namespace plumb
