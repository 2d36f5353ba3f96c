#pragma once

#include <string>
#include <vector>

#include "base/json_text.h"
#include "conformance/test_support/expect.h"
#include "platform/file.h"
#include "tokenizer/tokenizer.h"

namespace plumb {

using Ids = std::vector<TokenId>;

constexpr EncodeOptions plain = {.add_bos = false, .parse_special = false};

inline std::string repeated(std::string_view unit, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += unit;
  return text;
}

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

inline void expect_recorded_ids(const Tokenizer& tokenizer, const std::string& name) {
  const Json file =
      must(read_json(*must(open_file(PLUMB_FIXTURES "/tokenizers/" + name + ".cases.json"))));
  ASSERT_FALSE(file["cases"].items().empty());
  for (const Json& one : file["cases"].items()) {
    const std::string_view text = *one["text"].text();
    const Json& plain_ids = one[one["plain_ids"].is_null() ? "ids" : "plain_ids"];
    EXPECT_EQ(to_json_text(Json::list(encode(tokenizer, text, plain))), to_json_text(plain_ids))
        << name << ": " << text;
    if (one["ids"].is_null()) continue;
    EXPECT_EQ(to_json_text(Json::list(encode(tokenizer, text))), to_json_text(one["ids"]))
        << name << ": " << text;
  }
}

inline Vocabulary through_gguf(const Vocabulary& vocabulary, Findings& warnings) {
  Metadata metadata;
  must(vocabulary_to_gguf(vocabulary, 1024, metadata, warnings));
  return must(vocabulary_from_gguf(metadata, "a.gguf", warnings));
}

// One piece of evidence from each finding, as a JSON list.
inline std::string evidence_of(const Findings& findings, std::string_view name) {
  Json::Array values;
  for (const Finding& finding : findings) values.push_back(finding.evidence[name]);
  return to_json_text(values);
}

}  // namespace plumb
