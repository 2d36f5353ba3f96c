// The residual is a row of slots, each as wide as a head, and then an element for each token:
//
//   slot 0        the embedding: the token's code, a constant, and its rank as a cue
//   slot 1        the code and rank of the highest cue so far, copied by head 0
//   slot 1 + n    the code of the token n places back, copied by head n
//   the rest      1 for the next token, written by a feed-forward unit for each rule
#include "conformance/scripted/ngram_model.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "load/synth.h"

namespace plumb {
namespace {

constexpr size_t slot_size = 32;
// A code is three digits, each one-hot. 0 is that of all tokens that are in no rule.
constexpr size_t code_base = 9;
constexpr size_t code_digits = 3;
constexpr size_t code_size = code_base * code_digits;
constexpr size_t code_count = code_base * code_base * code_base;
constexpr size_t constant_at = code_size;
constexpr size_t rank_at = code_size + 1;  // One-hot: no cue, a cue, one that outranks.
constexpr size_t longest_context = 32;

// The fastest of rope's 16 pairs tell any two distances apart, and the slowest hardly turns.
constexpr float ngram_rope_base = 1e7F;
constexpr size_t turning_pairs = 12;
constexpr size_t still_pair = 15;

constexpr float no_weight = -0.0F;  // Sectors of zero bytes would look like damage.

struct DenseMatrix {
  size_t columns = 0;
  std::vector<float> values;

  float& at(size_t row, size_t column) { return values[row * columns + column]; }

  // Its input is always 0. Rows of nothing but zeros would look like an unfinished download.
  void fill_last_column() {
    const float largest = std::ranges::max(values);
    for (size_t end = columns; end <= values.size(); end += columns) values[end - 1] = largest;
  }
};

class NgramWeights {
 public:
  explicit NgramWeights(const NgramTable& table) : table_(table) {
    take_in(table.uncued);
    for (const NgramTable::Cued& cued : table.cued) {
      codes_.emplace(cued.cue, codes_.size() + 1);
      take_in(cued.rules);
    }
  }

  Result<Model> model(uint64_t vocabulary) {
    if (codes_.size() >= code_count) {
      return failure(Code::bad_usage, "the script has too many different tokens",
                     {{"most_tokens", code_count - 1}});
    }
    if (order_ > longest_context) {
      return failure(Code::bad_usage, "the script repeats too long a run of tokens", {},
                     "split one of the runs in another way");
    }
    Model model = synthetic_model({"scripted", "llama", keys(vocabulary)}, 0);
    for (const auto& [key, tensor] : model.tensors) {
      matrices_[key.role] = {
          static_cast<size_t>(tensor.columns),
          std::vector<float>(static_cast<size_t>(tensor.rows * tensor.columns), no_weight)};
    }
    set_norms(static_cast<float>(model.keys.d_model));
    set_embedding(static_cast<TokenId>(vocabulary));
    set_cue_head();
    for (size_t back = 1; back < order_; ++back) set_lookback_head(back);
    set_units(table_.uncued, nullptr);
    for (const NgramTable::Cued& cued : table_.cued) set_units(cued.rules, &cued);
    set_output();
    for (auto& [key, tensor] : model.tensors) {
      if (key.role != Role::embedding) matrices_[key.role].fill_last_column();
      const std::vector<float>& values = matrices_[key.role].values;
      tensor.source = memory_source(
          "scripted weights",
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)));
    }
    return model;
  }

 private:
  void take_in(const NgramTable::Rules& rules) {
    for (const auto& [context, next] : rules) {
      for (const TokenId id : context) codes_.emplace(id, codes_.size() + 1);
      codes_.emplace(next, codes_.size() + 1);
      order_ = std::max(order_, context.size());
    }
    rule_count_ += rules.size();
  }

  Hyperparameters keys(uint64_t vocabulary) const {
    const auto whole_blocks = [](size_t size) { return divide_up(size, slot_size) * slot_size; };
    return {.d_model = whole_blocks(slot_at(order_) + codes_.size() + 1),
            .d_ffn = whole_blocks(rule_count_ + 1),
            .layers = 1,
            .heads = order_,
            .kv_heads = order_,
            .head_size = slot_size,
            .vocabulary = vocabulary,
            .context = 32768,
            .norm_epsilon = 1e-5F,
            .rope = {ngram_rope_base}};
  }

  static size_t slot_at(size_t back) { return back == 0 ? 0 : (1 + back) * slot_size; }
  size_t next_at(TokenId id) const { return slot_at(order_) + codes_.at(id) - 1; }

  std::array<size_t, code_digits> code_of(TokenId id) const {
    const size_t code = codes_.contains(id) ? codes_.at(id) : 0;
    return {code % code_base, code_base + code / code_base % code_base,
            2 * code_base + code / code_base / code_base};
  }

  // Each norm's weight undoes it for the usual number of ones in the residual.
  void set_norms(float d_model) {
    const size_t embedded = code_digits + 2;
    const size_t attended = embedded + code_digits * order_ + 1;
    for (const auto& [role, ones] : {std::pair(Role::attention_norm, embedded),
                                     {Role::ffn_norm, attended},
                                     {Role::output_norm, attended + 1}}) {
      std::ranges::fill(matrices_[role].values, std::sqrt(static_cast<float>(ones) / d_model));
    }
  }

  void set_embedding(TokenId vocabulary) {
    DenseMatrix& embedding = matrices_[Role::embedding];
    for (TokenId id = 0; id < vocabulary; ++id) {
      for (const size_t place : code_of(id)) embedding.at(id, place) = 1;
      embedding.at(id, constant_at) = 1;
      const auto cued = std::ranges::find(table_.cued, id, &NgramTable::Cued::cue);
      embedding.at(id, rank_at + (cued == table_.cued.end() ? 0 : cued->outranks ? 2 : 1)) = 1;
    }
  }

  void copy_element(size_t head, size_t element) {
    matrices_[Role::value].at(head * slot_size + element, element) = 1;
    matrices_[Role::attention_output].at((1 + head) * slot_size + element,
                                         head * slot_size + element) = 1;
  }

  // A rank is worth 16 * 12 / sqrt(32) = 34 in the scores.
  void set_cue_head() {
    matrices_[Role::query].at(still_pair, constant_at) = 16;
    matrices_[Role::key].at(still_pair, rank_at + 1) = 12;
    matrices_[Role::key].at(still_pair, rank_at + 2) = 24;
    for (size_t element = 0; element < code_size; ++element) copy_element(0, element);
    copy_element(0, rank_at + 1);
    copy_element(0, rank_at + 2);
  }

  // The query is a key turned back by so many positions. Any other scores at least 23 less.
  void set_lookback_head(size_t back) {
    constexpr size_t pairs = slot_size / 2;
    for (size_t pair = 0; pair < turning_pairs; ++pair) {
      const double angle = static_cast<double>(back) *
                           std::pow(double{ngram_rope_base}, -static_cast<double>(pair) / pairs);
      const size_t row = back * slot_size + pair;
      matrices_[Role::key].at(row, constant_at) = 16;
      matrices_[Role::query].at(row, constant_at) = static_cast<float>(16 * std::cos(angle));
      matrices_[Role::query].at(row + pairs, constant_at) =
          static_cast<float>(-16 * std::sin(angle));
    }
    for (size_t element = 0; element < code_size; ++element) copy_element(back, element);
  }

  // A gate is 16 if all fits, and 32 less for each wrong digit. The units of shorter contexts fire
  // too, so each takes back the token of the next shorter one.
  void set_units(const NgramTable::Rules& rules, const NgramTable::Cued* cued) {
    DenseMatrix& gate = matrices_[Role::gate];
    const auto require = [&](size_t slot, TokenId id) {
      for (size_t element = 0; element < code_size; ++element) gate.at(unit_, slot + element) = -32;
      for (const size_t place : code_of(id)) gate.at(unit_, slot + place) = 0;
    };
    const size_t cue_rank = slot_size + rank_at;
    const size_t one = cued == nullptr ? constant_at : cue_rank + (cued->outranks ? 2 : 1);
    for (const auto& [context, next] : rules) {
      gate.at(unit_, one) = 16;
      matrices_[Role::up].at(unit_, one) = 1;
      if (cued != nullptr) {
        require(slot_size, cued->cue);
      } else {
        gate.at(unit_, cue_rank + 1) = gate.at(unit_, cue_rank + 2) = -32;
      }
      for (size_t back = 0; back < context.size(); ++back)
        require(slot_at(back), context[context.size() - 1 - back]);
      matrices_[Role::down].at(next_at(next), unit_) = 1.0F / 16;
      for (std::vector<TokenId> shorter = context; !shorter.empty();) {
        shorter.erase(shorter.begin());
        if (!rules.contains(shorter)) continue;
        matrices_[Role::down].at(next_at(rules.at(shorter)), unit_) -= 1.0F / 16;
        break;
      }
      ++unit_;
    }
  }

  // Each step is 16, which sampling at temperature 1 misses once in ten million times.
  void set_output() {
    DenseMatrix& output = matrices_[Role::output];
    for (const auto& [id, code] : codes_) output.at(id, next_at(id)) = 384;
    for (const TokenId id : table_.avoided) output.at(id, constant_at) = -16;
    for (size_t i = 0; i < table_.fallbacks.size(); ++i) {
      output.at(table_.fallbacks[i], constant_at) =
          16 * static_cast<float>(table_.fallbacks.size() - i);
    }
  }

  const NgramTable& table_;
  std::map<TokenId, size_t> codes_;
  size_t order_ = 1;  // The longest context, and so the number of heads.
  size_t rule_count_ = 0;
  size_t unit_ = 0;
  std::map<Role, DenseMatrix> matrices_;
};

}  // namespace

Result<Model> ngram_model(const NgramTable& table, uint64_t vocabulary) {
  return NgramWeights(table).model(vocabulary);
}

}  // namespace plumb
