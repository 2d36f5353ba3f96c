#include "chat/jinja/lexer.h"

#include <charconv>

#include "base/utf8.h"
#include "chat/jinja/characters.h"

namespace plumb::jinja {
namespace {

constexpr size_t not_found = std::string_view::npos;

bool is_ascii_digit(char byte) { return byte >= '0' && byte <= '9'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    while (at_ < source_.size()) {
      const size_t tag = next_tag();
      text_until(tag);
      if (tag == source_.size()) break;
      if (byte(tag + 1) == '#') {
        comment();
      } else if (const size_t closer = closer_of_bare_tag(tag, "raw"); closer != not_found) {
        raw_block(closer);
      } else {
        code_tag();
      }
    }
    tokens_.push_back({.offset = source_.size()});
    return std::move(tokens_);
  }

 private:
  char byte(size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  bool is_one_of(size_t offset, std::string_view bytes) const {
    return bytes.find(byte(offset)) != not_found;
  }
  bool has(size_t offset, std::string_view text) const {
    return offset <= source_.size() && source_.substr(offset).starts_with(text);
  }
  size_t after_sign(size_t offset) const { return offset + size_t{is_one_of(offset, "+-")}; }

  void emit(Token::Type type, size_t end, Value value = {}) {
    tokens_.push_back({type, at_, source_.substr(at_, end - at_), std::move(value)});
    at_ = end;
  }

  size_t next_tag() const {
    size_t tag = source_.find('{', at_);
    while (tag != not_found && !is_one_of(tag + 1, "{%#")) tag = source_.find('{', tag + 1);
    return std::min(tag, source_.size());
  }

  // The text before a tag, less the whitespace that the tag takes away.
  void text_until(size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    if (byte(tag + 2) == '-') {
      text = text.substr(0, skip_spaces_back(text, text.size()));
    } else if (is_one_of(tag + 1, "%#") && byte(tag + 2) != '+') {
      const size_t line = text.rfind('\n') + 1;
      const bool starts_line = line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && skip_spaces(text, line) == text.size()) text = text.substr(0, line);
    }
    if (!text.empty()) emit(Token::Type::text, at_ + text.size(), Value::string(text));
    at_ = tag;
  }

  // Moves past the two bytes that close a tag, and the whitespace that they take away.
  void leave_tag(size_t closer, char sign, bool trims_line_end) {
    at_ = closer + 2;
    if (sign == '-') {
      at_ = skip_spaces(source_, at_);
    } else if (sign != '+' && trims_line_end && byte(at_) == '\n') {
      ++at_;
    }
  }

  void comment() {
    const size_t body = after_sign(at_ + 2);
    const size_t closer = source_.find("#}", body);
    if (closer == not_found) fail_at(at_, "{#", {"the comment is never closed"});
    leave_tag(closer, closer > body ? source_[closer - 1] : ' ', true);
  }

  // Where the "%}" is, if the tag holds this word alone.
  size_t closer_of_bare_tag(size_t tag, std::string_view word) const {
    if (!has(tag, "{%")) return not_found;
    const size_t start = skip_spaces(source_, after_sign(tag + 2));
    if (!has(start, word)) return not_found;
    const size_t closer = after_sign(skip_spaces(source_, start + word.size()));
    return has(closer, "%}") ? closer : not_found;
  }

  void raw_block(size_t closer) {
    const size_t opening = at_;
    leave_tag(closer, source_[closer - 1], false);
    for (size_t tag = at_; (tag = source_.find("{%", tag)) != not_found; ++tag) {
      closer = closer_of_bare_tag(tag, "endraw");
      if (closer == not_found) continue;
      text_until(tag);
      return leave_tag(closer, source_[closer - 1], true);
    }
    fail_at(opening, "raw", {"the raw block is never closed"});
  }

  void code_tag() {
    const size_t opening = at_;
    const bool is_block = byte(at_ + 1) == '%';
    emit(Token::Type::symbol, at_ + 2);
    at_ = after_sign(at_);
    open_brackets_ = 0;
    while ((at_ = skip_spaces(source_, at_)) < source_.size()) {
      const char sign = is_one_of(at_, is_block ? "+-" : "-") ? byte(at_) : '\0';
      const size_t closer = at_ + size_t{sign != 0};
      if (open_brackets_ <= 0 && has(closer, is_block ? "%}" : "}}")) {
        at_ = closer;
        emit(Token::Type::symbol, closer + 2);
        return leave_tag(closer, sign, is_block);
      }
      code_token();
    }
    fail_at(opening, source_.substr(opening, 2), {"the tag is never closed"});
  }

  void code_token() {
    if (is_ascii_digit(byte(at_))) return number();
    if (is_one_of(at_, "'\"")) return string();
    size_t end = at_;
    while (end < source_.size()) {
      const Character next = character_at(source_, end);
      if (next.value != '_' && !is_alphanumeric(next.value)) break;
      end = next.end;
    }
    if (end > at_) return emit(Token::Type::name, end);
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (has(at_, symbol)) return emit(Token::Type::symbol, at_ + 2);
    }
    if (!is_one_of(at_, "+-*/%~[](){}<>=.:|,")) {
      const size_t bytes = character_at(source_, at_).end - at_;
      fail_at(at_, source_.substr(at_, bytes), {"this character has no meaning in a tag"});
    }
    open_brackets_ += int{is_one_of(at_, "([{")} - int{is_one_of(at_, ")]}")};
    emit(Token::Type::symbol, at_ + 1);
  }

  size_t after_digits(size_t offset, std::string_view digits = "0123456789") const {
    while (is_one_of(offset + size_t{byte(offset) == '_'}, digits)) ++offset;
    return offset;
  }

  template <class Number, class... Base>
  Number read_number(size_t begin, size_t end, Base... base) const {
    std::string digits(source_.substr(begin, end - begin));
    std::erase(digits, '_');
    Number value{};
    const char* last = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), last, value, base...);
    if (error != std::errc() || stop != last) {
      fail_at(at_, source_.substr(at_, end - at_), {"the number is malformed or too large"});
    }
    return value;
  }

  void number() {
    if (byte(at_) == '0' && is_one_of(at_ + 1, "xXoObB")) {
      int base = is_one_of(at_ + 1, "xX") ? 16 : 8;
      if (is_one_of(at_ + 1, "bB")) base = 2;
      const size_t end = after_digits(at_ + 2, "0123456789abcdefABCDEF");
      return emit(Token::Type::number, end,
                  Value::integer(read_number<int64_t>(at_ + 2, end, base)));
    }
    const size_t whole_end = after_digits(at_);
    size_t end = whole_end;
    if (source_[at_ - 1] != '.') {  // In a.0.1, the numbers are indexes.
      if (byte(end) == '.' && is_ascii_digit(byte(end + 1))) end = after_digits(end + 1);
      const size_t exponent = after_sign(end + 1);
      if (is_one_of(end, "eE") && is_ascii_digit(byte(exponent))) end = after_digits(exponent);
    }
    emit(Token::Type::number, end,
         end == whole_end ? Value::count(read_number<uint64_t>(at_, end))
                          : Value::real(read_number<double>(at_, end)));
  }

  void string() {
    std::string text;
    size_t next = at_ + 1;
    while (byte(next) != byte(at_)) {
      if (next >= source_.size()) fail_at(at_, source_.substr(at_, 1), {"the string never ends"});
      if (source_[next] == '\\') {
        next = escape(next + 1, text);
      } else {
        text += source_[next++];
      }
    }
    emit(Token::Type::string, next + 1, Value::string(text));
  }

  // Appends what follows a backslash, and gives the offset after it.
  size_t escape(size_t offset, std::string& text) const {
    const char letter = byte(offset);
    if (const size_t index = std::string_view("\\'\"abfnrtv").find(letter); index != not_found) {
      text += "\\'\"\a\b\f\n\r\t\v"[index];
      return offset + 1;
    }
    if (letter == '\n') return offset + 1;
    if (letter == 'N') fail_at(offset, "\\N", {"characters by name are not supported"});
    if (const size_t index = std::string_view("xuU").find(letter); index != not_found) {
      const size_t end = offset + 1 + (size_t{2} << index);
      const auto value = read_number<uint32_t>(offset + 1, std::min(end, source_.size()), 16);
      if (value >= not_a_character) fail_at(offset, "\\U", {"there is no such character"});
      append_utf8(text, value);
      return end;
    }
    size_t end = offset;
    while (end < offset + 3 && is_one_of(end, "01234567")) ++end;
    append_utf8(text, end > offset ? read_number<uint32_t>(offset, end, 8) : '\\');
    return end;
  }

  std::string_view source_;
  size_t at_ = 0;
  int open_brackets_ = 0;  // Inside them, "}}" closes no tag.
  std::vector<Token> tokens_;
};

}  // namespace

std::string normalize_line_ends(std::string_view source) {
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i).starts_with("\r\n")) continue;
    result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

std::vector<Token> tokenize(std::string_view source) { return Lexer(source).run(); }

}  // namespace plumb::jinja
