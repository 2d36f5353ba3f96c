#pragma once

#include <optional>
#include <string>
#include <string_view>

// Unicode as the `tokenizers` library sees it. Its parts follow different versions of the standard,
// none of them that of PCRE2 or utf8proc, and models were trained on its ids.
namespace plumb {

bool is_whitespace(char32_t character);
bool is_word_character(char32_t character);
bool is_numeric(char32_t character);
bool is_punctuation(char32_t character);

// A copy of `text` with the same offsets, where characters that PCRE2 and Oniguruma classify
// differently are replaced by ones of Oniguruma's class. An invalid byte becomes a control
// character. Nothing if `text` needs no change.
std::optional<std::string> with_stand_ins(std::string_view text);

// Invalid bytes stay as they are.
std::string to_nfc(std::string_view text);

}  // namespace plumb
