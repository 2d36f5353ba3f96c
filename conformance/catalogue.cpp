#include "conformance/catalogue.h"

#include "base/json_text.h"
#include "base/random.h"
#include "conformance/embedded.h"

namespace plumb {

const Catalogue& Catalogue::embedded() {
  static const Catalogue catalogue{*read_json(**open_embedded("engine_cases.json"))};
  return catalogue;
}

const Catalogue& Catalogue::of_chats() {
  static const Catalogue catalogue{*read_json(**open_embedded("chat_cases.json"))};
  return catalogue;
}

std::vector<CaseSpec> Catalogue::cases(std::string_view list, bool quick) const {
  std::vector<CaseSpec> specs;
  for (const Json& each : data[list].items()) {
    const auto count = [&](const char* key) { return each[key].count().value_or(0); };
    specs.push_back({std::string(each["name"].text().value_or("")),
                     std::string(each["kind"].text().value_or("")),
                     count(quick && each["quick_tokens"].count() ? "quick_tokens" : "tokens"),
                     count("least_tokens"), count("positions"),
                     each["from_start"].boolean() == true, count("steps"), count("bytes")});
  }
  return specs;
}

std::vector<std::string> Catalogue::texts(std::string_view list) const {
  std::vector<std::string> found;
  for (const Json& each : data[list].items()) found.emplace_back(each.text().value_or(""));
  return found;
}

std::string Catalogue::passage(uint64_t seed, uint64_t bytes) const {
  std::vector<std::string> sentences = texts("sentences");
  std::string text;
  for (uint64_t drawn = 0; text.size() < bytes; ++drawn) {
    const size_t at = drawn % sentences.size();  // Each comes once before any comes again.
    std::swap(sentences[at], sentences[at + random_bits(seed, drawn) % (sentences.size() - at)]);
    text += (text.empty() ? "" : " ") + sentences[at];
  }
  return text;
}

std::vector<TokenId> passage_tokens(const Tokenizer* tokenizer, uint64_t vocabulary, uint64_t seed,
                                    uint64_t count) {
  std::vector<TokenId> ids;
  if (tokenizer != nullptr) {
    Findings ignored;
    auto encoded = tokenizer->encode(Catalogue::embedded().passage(seed, 8 * count), {}, ignored);
    if (encoded.ok()) ids = encoded.take();
  }
  while (ids.size() < count)
    ids.push_back(static_cast<TokenId>(random_bits(seed, ids.size()) % vocabulary));
  ids.resize(count);
  return ids;
}

}  // namespace plumb
