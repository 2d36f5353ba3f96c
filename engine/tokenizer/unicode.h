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

// Valid UTF-8 with the same offsets as `text`, in which PCRE2 finds the classes that Oniguruma
// finds in `text`. An invalid byte becomes a control character. Nothing if `text` will do as it is.
std::optional<std::string> with_stand_ins(std::string_view text);

// Invalid bytes stay as they are.
std::string to_nfc(std::string_view text);

}  // namespace plumb
