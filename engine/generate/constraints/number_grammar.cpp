#include "generate/constraints/number_grammar.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>

namespace plumb {
namespace {

constexpr size_t whole_digits = 18;
constexpr size_t fraction_digits = 9;
constexpr double beyond_digits = 1e18;

Ebnf::Term digit_between(char first, char last) { return {fmt::format("[{}-{}]", first, last)}; }

bool is_all(std::string_view digits, char digit) {
  return digits.find_first_not_of(digit) == std::string_view::npos;
}

// A magnitude is 18 digits and then those of any fraction, so that texts compare as numbers do.
// This is the nearest one that a parser reads as no less than `value`, or no more.
std::string magnitude(double value, size_t fraction, bool upward) {
  if (value >= beyond_digits) return std::string(whole_digits + fraction, '9');
  std::string digits = fmt::format("{:0{}.{}f}", std::abs(value),
                                   whole_digits + fraction + (fraction != 0 ? 1 : 0), fraction);
  double read = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), read);
  std::erase(digits, '.');
  if (upward ? read >= value : read <= value) return digits;
  const size_t place = digits.find_last_not_of(upward ? '9' : '0');
  digits[place] = static_cast<char>(digits[place] + (upward ? 1 : -1));
  std::fill(digits.begin() + place + 1, digits.end(), upward ? '0' : '9');
  return digits;
}

class Magnitudes {
 public:
  Magnitudes(Ebnf& ebnf, size_t fraction) : ebnf_(ebnf), fraction_(fraction) {}

  // An alternative for each length of the whole part.
  void add(const Ebnf::Term& sign, const std::string& low, const std::string& high,
           std::vector<Ebnf::Term>& alternatives) {
    std::vector<size_t> free_lengths;
    for (size_t length = 1; length <= whole_digits; ++length) {
      const size_t skipped = whole_digits - length;
      std::string first(low.size(), '0');
      if (length > 1) first[skipped] = '1';
      const std::string last = std::string(skipped, '0').append(length + fraction_, '9');
      const std::string from = std::max(low, first);
      const std::string to = std::min(high, last);
      if (length > 1 && from == first && to == last) {
        free_lengths.push_back(length);
      } else if (from <= to) {
        alternatives.push_back(sign + between(from.substr(skipped), to.substr(skipped)));
      }
    }
    if (free_lengths.empty()) return;
    alternatives.push_back(
        sign + digit_between('1', '9') +
        ebnf_.repeated(digit_between('0', '9'), free_lengths.front() - 1, free_lengths.back() - 1) +
        between(std::string(fraction_, '0'), std::string(fraction_, '9')));
  }

 private:
  // The rest of a number, of which `low` and `high` have the remaining digits.
  Ebnf::Term between(const std::string& low, const std::string& high) {
    if (low.empty()) return {};
    if (const auto known = known_.find(low + high); known != known_.end()) return known->second;
    const std::string zeros(low.size() - 1, '0');
    const std::string nines(low.size() - 1, '9');
    const Ebnf::Term point = Ebnf::literal(low.size() == fraction_ ? "." : "");
    std::vector<Ebnf::Term> alternatives;
    const auto add_digits = [&](int first, int last, const std::string& from,
                                const std::string& to) {
      if (first > last) return;
      alternatives.push_back(point +
                             digit_between(static_cast<char>(first), static_cast<char>(last)) +
                             between(from, to));
    };
    if (low[0] == high[0]) {
      add_digits(low[0], low[0], low.substr(1), high.substr(1));
    } else {
      const int low_apart = low.ends_with(zeros) ? 0 : 1;
      const int high_apart = high.ends_with(nines) ? 0 : 1;
      add_digits(low[0], low[0] - 1 + low_apart, low.substr(1), nines);
      add_digits(low[0] + low_apart, high[0] - high_apart, zeros, nines);
      add_digits(high[0] + 1 - high_apart, high[0], zeros, high.substr(1));
    }
    if (low.size() <= fraction_ && is_all(low, '0')) alternatives.emplace_back();
    return known_[low + high] = ebnf_.choice(alternatives);
  }

  Ebnf& ebnf_;
  size_t fraction_;
  std::map<std::string, Ebnf::Term> known_;
};

// Parsers overflow on more digits than these, and a model could write them for ever.
Ebnf::Term any_number(Ebnf& ebnf, bool is_whole) {
  const Ebnf::Term digit = digit_between('0', '9');
  const Ebnf::Term positive = digit_between('1', '9') + ebnf.repeated(digit, 0, whole_digits - 1);
  const Ebnf::Term zero = Ebnf::literal("0");
  const Ebnf::Term minus = ebnf.repeated(Ebnf::literal("-"), 0, 1);
  if (is_whole) return ebnf.choice({zero, minus + positive});
  const Ebnf::Term fraction = Ebnf::literal(".") + ebnf.repeated(digit, 1, 17);
  const Ebnf::Term exponent = Ebnf::Term{"[eE] [+-]?"} + ebnf.repeated(digit, 1, 2);
  return ebnf.choice({minus + ebnf.choice({zero, positive}) + ebnf.repeated(fraction, 0, 1) +
                      ebnf.repeated(exponent, 0, 1)});
}

// A rule for each remainder after each digit. The digits are bounded, or a model that the grammar
// holds back would write no end of them.
Ebnf::Term positive_multiples(Ebnf& ebnf, size_t factor) {
  const size_t digits = std::clamp<size_t>(2000 / factor, 6, 18);
  std::map<std::pair<size_t, size_t>, std::optional<Ebnf::Term>> rests;
  const std::function<std::optional<Ebnf::Term>(size_t, size_t)> rest =
      [&](size_t written, size_t remainder) -> std::optional<Ebnf::Term> {
    if (const auto known = rests.find({written, remainder}); known != rests.end())
      return known->second;
    std::vector<Ebnf::Term> alternatives;
    if (written != 0 && remainder == 0) alternatives.emplace_back();
    for (size_t digit = written == 0 ? 1 : 0; written < digits && digit <= 9; ++digit) {
      if (const auto after = rest(written + 1, (10 * remainder + digit) % factor))
        alternatives.push_back(Ebnf::literal(std::to_string(digit)) + *after);
    }
    return rests[{written, remainder}] =
               alternatives.empty() ? std::nullopt : std::optional(ebnf.choice(alternatives));
  };
  return rest(0, 0).value();
}

}  // namespace

std::optional<Ebnf::Term> number_grammar(Ebnf& ebnf, const NumberRange& range) {
  if (range.least == -NumberRange::none && range.most == NumberRange::none)
    return any_number(ebnf, range.is_whole);
  if (range.least >= beyond_digits || range.most <= -beyond_digits) return std::nullopt;
  const size_t fraction = range.is_whole ? 0 : fraction_digits;
  Magnitudes magnitudes(ebnf, fraction);
  std::vector<Ebnf::Term> alternatives;
  if (range.most >= 0) {
    magnitudes.add({}, magnitude(std::max(range.least, 0.0), fraction, true),
                   magnitude(range.most, fraction, false), alternatives);
  }
  if (range.least < 0) {
    magnitudes.add(Ebnf::literal("-"), magnitude(std::max(-range.most, 1e-30), fraction, true),
                   magnitude(-range.least, fraction, false), alternatives);
  }
  if (alternatives.empty()) return std::nullopt;
  return ebnf.choice(alternatives);
}

std::optional<Ebnf::Term> multiples_grammar(Ebnf& ebnf, const NumberRange& range, uint64_t factor) {
  constexpr int64_t most_listed = 1000;
  constexpr double exact = 0x1p53;
  const auto step = static_cast<int64_t>(factor);
  std::vector<Ebnf::Term> alternatives;
  if (std::abs(range.least) <= exact && std::abs(range.most) <= exact) {
    const auto least = static_cast<int64_t>(std::ceil(range.least));
    const auto most = static_cast<int64_t>(std::floor(range.most));
    if ((most - least) / step > most_listed) return std::nullopt;
    for (int64_t value = least / step * step; value <= most; value += step) {
      if (value >= least) alternatives.push_back(Ebnf::literal(std::to_string(value)));
    }
    return alternatives.empty() ? std::nullopt : std::optional(ebnf.choice(alternatives));
  }
  const bool has_negatives = range.least == -NumberRange::none;
  if (step > most_listed || range.most != NumberRange::none ||
      (!has_negatives && (range.least < 0 || range.least > static_cast<double>(step))))
    return std::nullopt;
  alternatives.push_back(positive_multiples(ebnf, static_cast<size_t>(factor)));
  if (has_negatives) alternatives.push_back(Ebnf::literal("-") + alternatives.front());
  if (range.least <= 0) alternatives.push_back(Ebnf::literal("0"));
  return ebnf.choice(alternatives);
}

}  // namespace plumb
