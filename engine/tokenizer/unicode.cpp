#include "tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <vector>

#include "base/utf8.h"

namespace plumb {
namespace {

struct Characters {
  char32_t first = 0;
  char32_t last = 0;
  char32_t stand_in = 0;
};

#include "tokenizer/unicode_tables.inc"

template <size_t Size>
const Characters* find_in(const Characters (&table)[Size], char32_t character) {
  const Characters* row = std::ranges::lower_bound(table, character, {}, &Characters::last);
  return row != std::end(table) && row->first <= character ? row : nullptr;
}

char32_t stand_in_for(char32_t character) {
  if (character == 0x180E) return 0x2064;  // PCRE2 still counts this format character as a space.
  const Characters* row = find_in(newer_characters, character);
  return row != nullptr ? row->stand_in : character;
}

// Whether nothing is reordered or composed across this character.
bool is_nfc_barrier(char32_t character) {
  // utf8proc takes this vowel for an empty final consonant, and drops it after a syllable.
  constexpr char32_t hangul_o_yae = 0x11A7;
  return character == hangul_o_yae || find_in(unknown_to_nfc, character) != nullptr ||
         find_in(newer_characters, character) != nullptr;
}

int combining_class(int32_t character) { return utf8proc_get_property(character)->combining_class; }

void append_decomposed(std::vector<int32_t>& run, char32_t character) {
  std::array<int32_t, 8> parts{};  // The longest canonical decomposition has four.
  const auto count = utf8proc_decompose_char(static_cast<int32_t>(character), parts.data(),
                                             parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  run.insert(run.end(), parts.begin(), parts.begin() + count);
}

// By class, keeping the order within each. utf8proc's own sort is quadratic.
void sort_marks(std::span<int32_t> marks) {
  std::vector<std::tuple<int, uint32_t, int32_t>> keyed;
  keyed.reserve(marks.size());
  for (const int32_t mark : marks) {
    keyed.emplace_back(combining_class(mark), static_cast<uint32_t>(keyed.size()), mark);
  }
  std::ranges::sort(keyed);
  for (size_t i = 0; i < marks.size(); ++i) marks[i] = std::get<2>(keyed[i]);
}

// Empties `run` into `text`.
void append_composed(std::string& text, std::vector<int32_t>& run) {
  if (run.size() > 1) {
    const auto is_starter = [](int32_t character) { return combining_class(character) == 0; };
    for (auto marks = run.begin(); marks != run.end();) {
      marks = std::find_if_not(marks, run.end(), is_starter);
      const auto end = std::find_if(marks, run.end(), is_starter);
      if (end - marks > 1) sort_marks({marks, end});
      marks = end;
    }
    constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    run.resize(utf8proc_normalize_utf32(run.data(), std::ssize(run), options));
  }
  for (const int32_t character : run) append_utf8(text, static_cast<char32_t>(character));
  run.clear();
}

}  // namespace

bool is_whitespace(char32_t character) { return find_in(whitespace, character) != nullptr; }
bool is_numeric(char32_t character) { return find_in(numeric, character) != nullptr; }
bool is_punctuation(char32_t character) { return find_in(punctuation, character) != nullptr; }

bool is_word_character(char32_t character) {
  const utf8proc_category_t category =
      utf8proc_category(static_cast<int32_t>(stand_in_for(character)));
  const bool letter_mark_or_digit =
      category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL;
  return letter_mark_or_digit || find_in(other_word_characters, character) != nullptr;
}

std::optional<std::string> with_stand_ins(std::string_view text) {
  std::optional<std::string> copy;
  for (size_t at = 0; at < text.size();) {
    if (static_cast<uint8_t>(text[at]) < 0x80) {
      ++at;
      continue;
    }
    const Utf8Character next = first_character(text.substr(at));
    if (!next.valid() || stand_in_for(next.value) != next.value) {
      std::string other(next.valid() ? 0 : next.bytes, '\x1A');
      if (next.valid()) append_utf8(other, stand_in_for(next.value));
      if (!copy) copy.emplace(text);
      copy->replace(at, next.bytes, other);
    }
    at += next.bytes;
  }
  return copy;
}

std::string to_nfc(std::string_view text) {
  std::string normalized;
  normalized.reserve(text.size());
  std::vector<int32_t> run;
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    if (next.valid() && next.value < 0x80) {  // ASCII never joins what is before it.
      append_composed(normalized, run);
      run.push_back(static_cast<int32_t>(next.value));
    } else if (next.valid() && !is_nfc_barrier(next.value)) {
      append_decomposed(run, next.value);
    } else {
      append_composed(normalized, run);
      normalized += text.substr(0, next.bytes);
    }
    text.remove_prefix(next.bytes);
  }
  append_composed(normalized, run);
  return normalized;
}

}  // namespace plumb
