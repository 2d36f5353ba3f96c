#pragma once

#include <array>
#include <cstdint>

#include "base/finding.h"
#include "tokenizer/vocabulary.h"

namespace plumb {

// How often each byte without a token came up in a text.
class MissingBytes {
 public:
  void count(char byte) { ++counts_[static_cast<uint8_t>(byte)]; }

  // One warning for all of them, if there were any.
  void report(const Vocabulary& vocabulary, Findings& warnings) const {
    Json::Array bytes;
    uint64_t total = 0;
    for (size_t byte = 0; byte < counts_.size(); ++byte) {
      if (counts_[byte] != 0) bytes.emplace_back(byte);
      total += counts_[byte];
    }
    if (total == 0) return;
    warnings.push_back(warning(
        Code::unspellable_text,
        vocabulary.missing_byte_token
            ? "the vocabulary has no token for some bytes of the text, so they read as unknown"
            : "the vocabulary has no token for some bytes of the text, so they were left out",
        {{"byte_values", std::move(bytes)}, {"count", total}},
        "if those characters matter, write them another way"));
  }

 private:
  std::array<uint64_t, 256> counts_{};
};

}  // namespace plumb
