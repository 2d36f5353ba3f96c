#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plumb {

// Ranges of code points with both ends included: ascending, and apart.
using CharacterSet = std::vector<std::pair<char32_t, char32_t>>;

CharacterSet normalized(CharacterSet ranges);
CharacterSet complement(const CharacterSet& set);
CharacterSet without(const CharacterSet& set, const CharacterSet& unwanted);
bool has_character(const CharacterSet& set, char32_t character);

// Writes a grammar in XGrammar's EBNF. Equal rules are written once, so they share token masks.
class Ebnf {
 public:
  // A sequence of elements.
  struct Term {
    std::string text;
    std::vector<size_t> needs = {};  // The rules without which it cannot end.

    Term operator+(const Term& next) const;
  };

  static constexpr uint64_t unbounded = UINT64_MAX;

  static Term literal(std::string_view utf8);
  static Term one_of(const CharacterSet& set);
  // XGrammar has a fast path for repeating these, if an excluded character follows.
  static Term none_of(const CharacterSet& set);

  Term choice(const std::vector<Term>& alternatives);
  Term repeated(const Term& term, uint64_t least, uint64_t most);

  // For recursion: a rule that is used before it is defined.
  Term declare();
  void define(const Term& declared, const std::vector<Term>& alternatives);

  bool every_rule_can_end() const;
  uint64_t size() const { return size_; }  // About the bytes of the text, with repeats written out.
  std::string text(const Term& root) const;

 private:
  std::vector<std::vector<Term>> rules_;
  std::map<std::string, Term> by_body_;
  uint64_t size_ = 0;
};

}  // namespace plumb
