#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "tokenizer/tokenizer.h"

namespace plumb {

// A case of fixtures/engine_cases.json. Its kind says which of the numbers it uses.
struct CaseSpec {
  std::string name;
  std::string kind;
  uint64_t tokens = 0;
  uint64_t least_tokens = 0;  // With less context it is a skip.
  uint64_t positions = 0;
  bool from_start = false;  // Or else the last positions.
  uint64_t steps = 0;
  uint64_t bytes = 0;
};

struct Catalogue {
  static const Catalogue& embedded();
  static const Catalogue& of_chats();  // fixtures/chat_cases.json

  // In a `quick` run some are shorter, and some have no tokens at all.
  std::vector<CaseSpec> cases(std::string_view list, bool quick = false) const;
  std::vector<std::string> texts(std::string_view list) const;

  // At least `bytes` of sentences, in an order that `seed` decides.
  std::string passage(uint64_t seed, uint64_t bytes) const;

  Json data;
};

// Real text unless `tokenizer` is null, since trained models react wildly to random tokens.
std::vector<TokenId> passage_tokens(const Tokenizer* tokenizer, uint64_t vocabulary, uint64_t seed,
                                    uint64_t count);

}  // namespace plumb
