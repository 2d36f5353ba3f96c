#include "chat/jinja/strings.h"

#include "chat/jinja/characters.h"

namespace plumb::jinja {
namespace {

constexpr size_t nowhere = std::string_view::npos;

bool matches_at(std::string_view text, std::string_view part, size_t offset) {
  spend_on_copy(part.size());
  return text.substr(offset).starts_with(part);
}

bool has_case(char32_t character) { return is_lower(character) || is_upper(character); }

bool starts_word_after(char32_t previous, Casing casing) {
  if (casing == Casing::title) return !has_case(previous);
  return casing == Casing::jinja_title &&
         (is_space(previous) || std::u32string_view(U"-({[<").find(previous) != nowhere);
}

Items split_words(const Text& text, int64_t most) {
  const std::string_view view = text.view();
  Items words;
  for (size_t begin = skip_spaces(view, 0); begin < view.size();) {
    size_t end = std::ssize(words) == most ? view.size() : begin;
    while (end < view.size()) {
      const Character next = character_at(view, end);
      if (is_space(next.value)) break;
      end = next.end;
    }
    words.push(text.slice(begin, end));
    begin = skip_spaces(view, end);
  }
  return words;
}

Items split_words_from_right(const Text& text, int64_t most) {
  const std::string_view view = text.view();
  Items words;
  for (size_t end = skip_spaces_back(view, view.size()); end > 0;) {
    size_t begin = std::ssize(words) == most ? 0 : end;
    while (begin > 0) {
      const Character previous = character_before(view, begin);
      if (is_space(previous.value)) break;
      begin = previous.begin;
    }
    words.push(text.slice(begin, end));
    end = skip_spaces_back(view, begin);
  }
  return words.reversed();
}

}  // namespace

size_t find_first(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from <= text.size() ? from : nowhere;
  for (; from < text.size(); ++from) {
    const size_t candidate = std::min(text.find(part[0], from), text.size());
    spend_on_copy(candidate - from);
    from = candidate;
    if (matches_at(text, part, from)) return from;
  }
  return nowhere;
}

size_t find_last(std::string_view text, std::string_view part) {
  if (part.empty()) return text.size();
  for (size_t end = text.size(); end > 0;) {
    const size_t candidate = text.rfind(part[0], end - 1);
    spend_on_scan(candidate == nowhere ? end : end - candidate);
    if (candidate == nowhere || matches_at(text, part, candidate)) return candidate;
    end = candidate;
  }
  return nowhere;
}

Text strip(const Text& text, const Value& characters, Side side) {
  const std::string_view view = text.view();
  const auto unwanted = [&](const Character& character) {
    if (characters.is(Kind::none)) return is_space(character.value);
    const std::string_view bytes = view.substr(character.begin, character.end - character.begin);
    return find_first(characters.view(), bytes) != nowhere;
  };
  size_t begin = 0;
  size_t end = view.size();
  while (side != Side::right && begin < end) {
    const Character next = character_at(view, begin);
    if (!unwanted(next)) break;
    begin = next.end;
  }
  while (side != Side::left && begin < end) {
    const Character previous = character_before(view, end);
    if (!unwanted(previous)) break;
    end = previous.begin;
  }
  return text.slice(begin, end);
}

Items split(const Text& text, const Value& separator, int64_t most, Side from) {
  if (separator.is(Kind::none)) {
    return from == Side::left ? split_words(text, most) : split_words_from_right(text, most);
  }
  const std::string_view mark = separator.view();
  if (mark.empty()) fail({"the separator is empty"});
  Items parts;
  size_t begin = 0;
  size_t end = text.size();
  while (std::ssize(parts) != most) {
    const std::string_view rest = text.view().substr(0, end);
    const size_t found = from == Side::left ? find_first(rest, mark, begin) : find_last(rest, mark);
    if (found == nowhere) break;
    if (from == Side::left) {
      parts.push(text.slice(begin, found));
      begin = found + mark.size();
    } else {
      parts.push(text.slice(found + mark.size(), end));
      end = found;
    }
  }
  parts.push(text.slice(begin, end));
  if (from == Side::right) return parts.reversed();
  return parts;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t most) {
  Text result;
  size_t done = 0;
  for (int64_t count = 0; count != most; ++count) {
    size_t from = done;
    if (old.empty() && count > 0) {  // The empty string is found between all characters.
      if (done == text.size()) break;
      from = character_at(text.view(), done).end;
    }
    const size_t found = find_first(text.view(), old, from);
    if (found == nowhere) break;
    result.append(text, done, found);
    result.append(replacement);
    done = found + old.size();
  }
  result.append(text, done, text.size());
  return result;
}

Items split_lines(const Text& text, bool keep_ends) {
  Items lines;
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text.view(), at);
    at = character.end;
    if (!is_line_break(character.value)) continue;
    if (text.view().substr(character.begin).starts_with("\r\n")) ++at;
    lines.push(text.slice(begin, keep_ends ? at : character.begin));
    begin = at;
  }
  if (begin < text.size()) lines.push(text.slice(begin, text.size()));
  return lines;
}

Text join(const Items& strings, const Text& separator) {
  Text result;
  for (size_t i = 0; i < strings.size(); ++i) {
    if (i > 0) result.append(separator);
    result.append(strings[i].text());
  }
  return result;
}

Text change_case(const Text& text, Casing casing) {
  Text result;
  bool raise = casing != Casing::lower;
  append_rewritten(result, text, [&](char32_t character) {
    const bool raised = raise;
    raise = casing == Casing::upper || starts_word_after(character, casing);
    if (character == not_a_character) return std::string();
    return raised ? upper_form(character) : lower_form(character);
  });
  return result;
}

Text pad(const Text& text, int64_t width, const Text& fill, Side side) {
  const int64_t length = count_characters(text.view());
  const int64_t missing = width > length ? width - length : 0;
  int64_t before = side == Side::left ? missing : 0;
  if (side == Side::both) before = missing / 2 + (missing & width & 1);  // As str.center rounds.
  Text result;
  result.append_copies(fill, before);
  result.append(text);
  result.append_copies(fill, missing - before);
  return result;
}

Value escape_html(const Value& string) {
  if (string.is_markup()) return string;
  Text result;
  append_rewritten(result, string.text(), [](char32_t character) -> std::string {
    switch (character) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '"': return "&#34;";
      case '\'': return "&#39;";
      default: return {};
    }
  });
  return Value::markup(std::move(result));
}

bool is_all_in_case(std::string_view text, Casing casing) {
  bool found = false;
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    at = character.end;
    if (!has_case(character.value)) continue;
    if (is_upper(character.value) != (casing == Casing::upper)) return false;
    found = true;
  }
  return found;
}

void append_rewritten(Text& out, const Text& text,
                      const std::function<std::string(char32_t)>& rewrite) {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text.view(), at);
    at = character.end;
    const std::string replacement = rewrite(character.value);
    if (replacement.empty()) continue;
    out.append(text, done, character.begin);
    out.append(replacement, text.has_input({character.begin, character.end}));
    done = at;
  }
  out.append(text, done, text.size());
}

}  // namespace plumb::jinja
