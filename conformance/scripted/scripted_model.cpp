#include "conformance/scripted/scripted_model.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "conformance/scripted/ngram_model.h"
#include "load/synth.h"
#include "tokenizer/byte_alphabet.h"

namespace plumb {
namespace {

using Pieces = std::vector<std::string>;

// The bytes, all pairs of small letters, which halve a prompt, and the family's markers.
class ScriptVocabulary {
 public:
  explicit ScriptVocabulary(const ScriptedFamily& family) {
    constexpr size_t plain_tokens = 256 + 26 * 26;
    vocabulary = synthetic_vocabulary(plain_tokens + 2);
    vocabulary.tokens.resize(plain_tokens);
    vocabulary.kinds.resize(plain_tokens);
    for (const std::string& marker : family.control) add(marker, TokenKind::control);
    for (const std::string& marker : family.user_defined) add(marker, TokenKind::user_defined);
    vocabulary.stop_tokens.clear();
    for (const std::string& stop : family.stops) vocabulary.stop_tokens.push_back(id_of(stop));
    vocabulary.eos = vocabulary.stop_tokens.front();
    vocabulary.add_bos = !family.bos.empty();
    // llama.cpp takes token 11 for a BOS that is not named.
    vocabulary.bos = id_of(vocabulary.add_bos ? family.bos : family.control.front());
    vocabulary.chat_template = family.chat_template;
  }

  // A new token needs no merges: under Llama 3's rules, a word that is a token becomes that token.
  TokenId id_of(const std::string& text) {
    const bool is_marker = std::ranges::count(markers_, text) != 0;
    const std::string spelling = is_marker ? text : spelled(text);
    const auto found = std::ranges::find(vocabulary.tokens, spelling);
    const auto id = static_cast<TokenId>(found - vocabulary.tokens.begin());
    if (found == vocabulary.tokens.end()) {
      vocabulary.tokens.push_back(spelling);
      vocabulary.kinds.push_back(TokenKind::normal);
    }
    return id;
  }

  std::vector<TokenId> ids_of(const Pieces& pieces) {
    std::vector<TokenId> ids(pieces.size());
    std::ranges::transform(pieces, ids.begin(), [&](const auto& piece) { return id_of(piece); });
    return ids;
  }

  // A word that has been a piece before takes in the next, so that few runs of tokens recur.
  Pieces pieces_of(std::string_view script) const {
    Pieces pieces;
    std::string word;
    const auto end_word = [&] {
      if (!word.empty()) pieces.push_back(std::exchange(word, {}));
    };
    while (!script.empty()) {
      size_t taken = marker_size(script);
      if (taken != 0) {
        end_word();
        pieces.emplace_back(script.substr(0, taken));
      } else if (script.starts_with(script_split)) {
        end_word();
        taken = script_split.size();
      } else if (static_cast<unsigned char>(script.front()) >= 0xF0) {
        end_word();
        taken = std::min<size_t>(4, script.size());
        for (const char byte : script.substr(0, taken)) pieces.emplace_back(1, byte);
      } else {
        const bool is_blank = script.front() == ' ' || script.front() == '\n';
        if (is_blank && !trimmed(word).empty() && std::ranges::count(pieces, word) == 0) end_word();
        word += script.front();
        taken = 1;
      }
      script.remove_prefix(taken);
    }
    end_word();
    return pieces;
  }

  Vocabulary vocabulary;

 private:
  void add(const std::string& marker, TokenKind kind) {
    markers_.push_back(marker);
    vocabulary.tokens.push_back(marker);
    vocabulary.kinds.push_back(kind);
  }

  size_t marker_size(std::string_view text) const {
    size_t longest = 0;
    for (const std::string& marker : markers_) {
      if (text.starts_with(marker)) longest = std::max(longest, marker.size());
    }
    return longest;
  }

  Pieces markers_;
};

size_t longest_recurring_run(std::span<const TokenId> ids) {
  size_t longest = 0;
  for (size_t shift = 1; shift < ids.size(); ++shift) {
    size_t run = 0;
    for (size_t i = shift; i < ids.size(); ++i) {
      run = ids[i] == ids[i - shift] ? run + 1 : 0;
      longest = std::max(longest, run);
    }
  }
  return longest;
}

// The empty context gives the first token, so the reply starts after any prompt.
NgramTable::Rules rules_for(const std::vector<TokenId>& reply) {
  // One more would do within the reply, but the end of the prompt must not look like a part of it.
  const size_t order = longest_recurring_run(reply) + 3;
  NgramTable::Rules rules;
  for (size_t i = 0; i < reply.size(); ++i) {
    const auto context = std::span(reply).first(i).last(std::min(i, order));
    rules.emplace(std::vector(context.begin(), context.end()), reply[i]);
  }
  return rules;
}

}  // namespace

Result<ScriptedModel> scripted_model(const ScriptedFamily& family,
                                     std::span<const Script> scripts) {
  constexpr size_t longest_script = 16384;
  ScriptVocabulary words(family);
  const std::vector<TokenId> stops = words.vocabulary.stop_tokens;
  const auto is_stop = [&](TokenId id) { return std::ranges::count(stops, id) != 0; };
  NgramTable table;
  table.uncued = rules_for({stops.front()});
  std::vector<std::vector<TokenId>> replies;
  for (const Script& script : scripts) {
    if (script.text.size() > longest_script)
      return failure(Code::bad_usage, "the script is too long", {{"most_bytes", longest_script}});
    std::vector<TokenId>& reply = replies.emplace_back(words.ids_of(words.pieces_of(script.text)));
    if (std::ranges::none_of(reply, is_stop)) reply.push_back(stops.front());
    if (std::ranges::find_if(reply, is_stop) + 1 != reply.end())
      return failure(Code::bad_usage, "the script goes on after a stop token");
    NgramTable::Rules rules = rules_for(reply);
    if (!family.value_start.empty())
      rules.emplace(words.ids_of(family.value_start), words.id_of(family.value_end));
    if (script.cue.empty()) {
      table.uncued = std::move(rules);
    } else {
      table.cued.push_back(
          {words.id_of(script.cue), script.cue == family.result_cue, std::move(rules)});
    }
  }
  // In this order, they end any JSON value soon.
  table.fallbacks = words.ids_of({family.stops.front(), "\"", "}", "]", ",", ":", "0"});
  for (TokenId id = 0; id < words.vocabulary.tokens.size(); ++id) {
    if (trimmed(unspelled(words.vocabulary.tokens[id]).value_or("x")).empty())
      table.avoided.push_back(id);
  }
  Model model = TRY(ngram_model(table, words.vocabulary.tokens.size()));
  return ScriptedModel{std::move(model), std::move(words.vocabulary), std::move(replies)};
}

Result<uint64_t> write_scripted_model(const ScriptedModel& scripted, const Conversion& conversion) {
  Findings ignored;
  Metadata metadata = TRY(describe_for_gguf(scripted.model, &scripted.vocabulary, ignored));
  metadata.set("general.name", Value::of(std::string(synthetic_name_prefix) + "scripted"));
  return convert_to_gguf(scripted.model, std::move(metadata), conversion, ignore_progress, ignored);
}

Status write_scripted_model(const std::string& path, std::string_view family,
                            const std::string& script, const std::string& after_result) {
  const ScriptedFamily found = TRY(scripted_family(family));
  std::vector<Script> scripts = {{script}};
  if (!after_result.empty()) scripts.push_back({after_result, found.result_cue});
  const ScriptedModel scripted = TRY(scripted_model(found, scripts));
  return write_scripted_model(scripted, {.type = &tensor_type(TypeId::f16), .path = path}).status();
}

}  // namespace plumb
