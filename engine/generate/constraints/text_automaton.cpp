#include "generate/constraints/text_automaton.h"

#include <algorithm>
#include <set>

namespace plumb {
namespace {

// Thompson's construction for several expressions at once, and then the subset construction.
class SubsetBuilder {
 public:
  explicit SubsetBuilder(int64_t& steps) : steps_(steps) {}

  void add(const Regex& regex, bool is_wanted) {
    const size_t accept = add_node({&anything_, {nodes_.size()}});
    const size_t body = compile(regex, accept);
    const size_t skip = add_node({&anything_, {nodes_.size() + 1}});
    starts_.push_back(add_node({nullptr, {body, skip}}));
    verdicts_.emplace_back(accept, is_wanted);
  }

  std::optional<TextAutomaton> build(const CharacterSet& alphabet) {
    const std::vector<CharacterSet> letters = letters_of(alphabet);
    visited_.resize(nodes_.size());
    std::vector<Subset> subsets = {closure(starts_, true, false)};
    std::map<Subset, size_t> known;
    TextAutomaton automaton;
    for (size_t i = 0; i < subsets.size(); ++i) {
      if (steps_ < 0 || subsets.size() > most_text_states) return std::nullopt;
      const Subset last = closure(subsets[i], i == 0, true);
      TextState& state = automaton.emplace_back();
      state.may_end = std::ranges::all_of(verdicts_, [&](const auto& verdict) {
        return std::ranges::binary_search(last, verdict.first) == verdict.second;
      });
      for (size_t j = 0; j < letters.size() && steps_ >= 0; ++j) {
        const auto [next, is_new] = known.emplace(after(subsets[i], letters[j]), subsets.size());
        if (is_new) subsets.push_back(next->first);
        CharacterSet& set = state.next[next->second];
        set.insert(set.end(), letters[j].begin(), letters[j].end());
        steps_ -= std::ssize(letters[j]);
      }
      for (auto& [next, set] : state.next) set = normalized(std::move(set));
    }
    return steps_ < 0 ? std::nullopt : std::optional(std::move(automaton));
  }

 private:
  using Subset = std::vector<size_t>;

  struct Node {
    const CharacterSet* reads;  // Null if it leads on without a character.
    std::vector<size_t> next;
    Regex::Kind anchor = Regex::Kind::sequence;
  };

  size_t add_node(Node node) {
    steps_ -= 100;
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  // The node from which `regex` leads to `next`.
  size_t compile(const Regex& regex, size_t next) {
    using enum Regex::Kind;
    if (--steps_ < 0) return next;
    std::vector<size_t> ways;
    switch (regex.kind) {
      case characters: return add_node({&regex.characters, {next}});
      case start:
      case end: return add_node({nullptr, {next}, regex.kind});
      case sequence:
        for (size_t i = regex.parts.size(); i != 0; --i) next = compile(regex.parts[i - 1], next);
        return next;
      case choice:
        ways.reserve(regex.parts.size());
        for (const Regex& part : regex.parts) ways.push_back(compile(part, next));
        return add_node({nullptr, std::move(ways)});
      case repeat: break;
    }
    size_t first = next;
    if (regex.most == Ebnf::unbounded) {
      first = add_node({nullptr, {next}});
      const size_t again = compile(regex.parts[0], first);
      nodes_[first].next.push_back(again);
    } else {
      for (uint64_t i = regex.least; i < regex.most && steps_ >= 0; ++i)
        first = add_node({nullptr, {compile(regex.parts[0], first), next}});
    }
    for (uint64_t i = 0; i < regex.least && steps_ >= 0; ++i)
      first = compile(regex.parts[0], first);
    return first;
  }

  // The alphabet, in parts whose characters no node tells apart.
  std::vector<CharacterSet> letters_of(const CharacterSet& alphabet) {
    std::vector<CharacterSet> letters = {alphabet};
    std::set<const CharacterSet*> seen = {nullptr};
    for (const Node& node : nodes_) {
      if (steps_ < 0 || !seen.insert(node.reads).second) continue;
      for (size_t i = 0, count = letters.size(); i < count; ++i) {
        steps_ -= 4 * (std::ssize(letters[i]) + std::ssize(*node.reads));
        CharacterSet outside = without(letters[i], *node.reads);
        if (outside.empty() || outside == letters[i]) continue;
        letters[i] = without(letters[i], outside);
        letters.push_back(std::move(outside));
      }
    }
    return letters;
  }

  Subset closure(Subset pending, bool at_start, bool at_end) {
    ++visit_;
    Subset subset;
    for (; !pending.empty(); steps_ -= 2) {
      const size_t index = pending.back();
      pending.pop_back();
      const Node& node = nodes_[index];
      if (std::exchange(visited_[index], visit_) == visit_) continue;
      if (node.reads != nullptr || (node.anchor == Regex::Kind::end && !at_end)) {
        subset.push_back(index);
      } else if (node.anchor != Regex::Kind::start || at_start) {
        pending.insert(pending.end(), node.next.begin(), node.next.end());
      }
    }
    std::ranges::sort(subset);
    return subset;
  }

  Subset after(const Subset& subset, const CharacterSet& letter) {
    steps_ -= std::ssize(subset) + 10;
    Subset next;
    for (const size_t index : subset) {
      const Node& node = nodes_[index];
      if (node.reads != nullptr && has_character(*node.reads, letter[0].first))
        next.push_back(node.next[0]);
    }
    return closure(std::move(next), false, false);
  }

  int64_t& steps_;
  CharacterSet anything_ = complement({});
  std::vector<Node> nodes_;
  Subset starts_;
  std::vector<std::pair<size_t, bool>> verdicts_;  // An accepting node, and whether it is wanted.
  std::vector<uint64_t> visited_;
  uint64_t visit_ = 0;
};

// Without the states from which it cannot end, where a reply would be stuck.
TextAutomaton without_dead_ends(TextAutomaton automaton) {
  std::vector<std::vector<size_t>> before(automaton.size());
  std::vector<size_t> pending;
  for (size_t i = 0; i < automaton.size(); ++i) {
    for (const auto& edge : automaton[i].next) before[edge.first].push_back(i);
    if (automaton[i].may_end) pending.push_back(i);
  }
  std::map<size_t, size_t> renumbered;
  while (!pending.empty()) {
    const size_t state = pending.back();
    pending.pop_back();
    if (renumbered.emplace(state, 0).second)
      pending.insert(pending.end(), before[state].begin(), before[state].end());
  }
  size_t count = 0;
  for (auto& entry : renumbered) entry.second = count++;
  TextAutomaton kept(count);
  for (const auto& [from, to] : renumbered) {
    kept[to].may_end = automaton[from].may_end;
    for (auto& [next, set] : automaton[from].next) {
      if (renumbered.contains(next)) kept[to].next[renumbered[next]] = std::move(set);
    }
  }
  return kept;
}

// Each state also counts the characters, as far as that matters.
std::optional<TextAutomaton> with_length(const TextAutomaton& automaton, TextLength length,
                                         int64_t& steps) {
  using Counted = std::pair<size_t, uint64_t>;
  std::vector<Counted> found = {{0, 0}};
  std::map<Counted, size_t> known = {{found[0], 0}};
  TextAutomaton counting;
  for (size_t i = 0; i < found.size(); ++i) {
    if (found.size() > most_text_states || steps < 0) return std::nullopt;
    const auto [from, count] = found[i];
    TextState& state = counting.emplace_back();
    state.may_end = automaton[from].may_end && count >= length.least;
    if (count == length.most) continue;
    const bool counts = length.most != Ebnf::unbounded || count < length.least;
    for (const auto& [to, set] : automaton[from].next) {
      const auto [next, is_new] =
          known.emplace(Counted(to, count + (counts ? 1 : 0)), found.size());
      if (is_new) found.push_back(next->first);
      state.next[next->second] = set;
      steps -= 10 + std::ssize(set);
    }
  }
  return without_dead_ends(std::move(counting));
}

}  // namespace

std::optional<TextAutomaton> text_automaton(std::span<const SchemaPattern> patterns,
                                            CharacterSet alphabet, TextLength length,
                                            int64_t& steps) {
  SubsetBuilder builder(steps);
  for (const SchemaPattern& pattern : patterns) {
    for (const Regex& regex : pattern.found) builder.add(regex, true);
    for (const Regex& regex : pattern.absent) builder.add(regex, false);
    alphabet = without(alphabet, pattern.disputed);
  }
  std::optional<TextAutomaton> built = builder.build(alphabet);
  if (!built) return std::nullopt;
  const TextAutomaton automaton = without_dead_ends(std::move(*built));
  if (automaton.empty()) return TextAutomaton();
  // A bound on the length is rarely reached, and a lower one keeps every text valid.
  while (true) {
    std::optional<TextAutomaton> counting = with_length(automaton, length, steps);
    if (counting || length.most == Ebnf::unbounded || length.most == length.least) return counting;
    length.most = std::max(length.least, std::min<uint64_t>(length.most, most_text_states) / 2);
  }
}

}  // namespace plumb
