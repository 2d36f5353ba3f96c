#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "base/json_text.h"
#include "base/strings.h"
#include "generate/constraints/compiled_grammar.h"
#include "generate/constraints/schema_grammar.h"

namespace plumb {
namespace {

constexpr size_t most_cached_grammars = 32;
constexpr uint64_t most_cached_grammar_bytes = 256 << 20;

// Unlike to_json_text(), it keeps the mark of a control token.
void append_quoted_bytes(std::string_view bytes, std::string& text) {
  text += '"';
  for (const char byte : bytes) {
    const auto code = static_cast<uint8_t>(byte);
    if (code < 0x20 || byte == '"' || byte == '\\') {
      text += fmt::format("\\u{:04x}", code);
    } else {
      text += byte;
    }
  }
  text += '"';
}

// Writes a format for XGrammar, with a grammar in place of each schema. Without a vocabulary it
// leaves them as they are, which is quick, and serves as a key.
class TagWriter {
 public:
  explicit TagWriter(const GrammarVocabulary* vocabulary) : vocabulary_(vocabulary) {}

  Result<std::string> write(const Json& format) {
    text_ = R"({"format":)";
    TRY(append(format));
    return text_ + "}";
  }

 private:
  Status append(const Json& node) {
    if (vocabulary_ != nullptr && node["type"].text() == "json_schema") {
      TRY(append_schema(node));
    } else if (node.text()) {
      append_quoted_bytes(*node.text(), text_);
      size_ += node.text()->size();
    } else if (node.is_array()) {
      text_ += '[';
      for (const Json& item : node.items()) {
        if (text_.back() != '[') text_ += ',';
        TRY(append(item));
      }
      text_ += ']';
    } else if (node.is_object()) {
      text_ += '{';
      for (const auto& [name, member] : node.members()) {
        text_ += (text_.back() == '{' ? "" : ",") + to_json_text(name) + ":";
        TRY(append(member));
      }
      text_ += '}';
    } else {
      text_ += to_json_text(node);
    }
    if (vocabulary_ == nullptr || size_ <= most_grammar_bytes + 1024) return {};
    return failure(Code::limit_exceeded, "the schemas are too complex together",
                   {{"most_grammar_bytes", most_grammar_bytes}}, "send fewer or smaller schemas");
  }

  Status append_schema(const Json& node) {
    const ControlTokens control_token = [&](std::string_view name) {
      const auto found = vocabulary_->control_tokens.find(name);
      return found == vocabulary_->control_tokens.end() ? std::nullopt
                                                        : std::optional(found->second);
    };
    const SchemaGrammar grammar = TRY(
        schema_grammar(node["json_schema"], node["style"].text().value_or("json"), control_token));
    size_ += grammar.size;
    text_ += R"({"type":"grammar","grammar":)";
    append_quoted_bytes(grammar.ebnf, text_);
    text_ += '}';
    return {};
  }

  const GrammarVocabulary* vocabulary_;
  std::string text_;
  uint64_t size_ = 0;
};

}  // namespace

struct GrammarCompiler::State {
  struct Cached {
    std::string client;
    std::string key;
    std::shared_ptr<const CompiledGrammar> grammar;
  };

  std::shared_ptr<const GrammarVocabulary> prepared_vocabulary() {
    const std::lock_guard lock(mutex);
    if (!vocabulary) vocabulary = std::make_shared<GrammarVocabulary>(pieces, stop_tokens);
    pieces = std::vector<std::string>();
    return vocabulary;
  }

  std::shared_ptr<const Grammar> find(std::string_view client, const std::string& key) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(
        recent, [&](const Cached& each) { return each.client == client && each.key == key; });
    if (found == recent.end()) return nullptr;
    recent.splice(recent.begin(), recent, found);
    std::shared_ptr<const Grammar> grammar = found->grammar;
    trim();
    return grammar;
  }

  void keep(Cached entry) {
    const std::lock_guard lock(mutex);
    recent.push_front(std::move(entry));
    trim();
  }

  void trim() {
    uint64_t bytes = 0;
    size_t count = 0;
    recent.remove_if([&](const Cached& each) {
      bytes += each.key.size() + each.grammar->bytes();
      return ++count > most_cached_grammars || bytes > most_cached_grammar_bytes;
    });
  }

  std::vector<std::string> pieces;
  std::vector<TokenId> stop_tokens;
  std::mutex mutex;
  std::shared_ptr<const GrammarVocabulary> vocabulary;
  std::list<Cached> recent;  // The last used comes first.
};

GrammarCompiler::GrammarCompiler(std::vector<std::string> pieces, std::vector<TokenId> stop_tokens)
    : state_(std::make_unique<State>()) {
  state_->pieces = std::move(pieces);
  state_->stop_tokens = std::move(stop_tokens);
}

GrammarCompiler::~GrammarCompiler() = default;

bool GrammarCompiler::is_built() { return true; }

Result<std::shared_ptr<const Grammar>> GrammarCompiler::compile(const Json& format,
                                                                std::string_view client) const try {
  std::string key = TRY(TagWriter(nullptr).write(format));
  if (auto known = state_->find(client, key)) return known;
  const auto vocabulary = state_->prepared_vocabulary();
  const std::string tag = TRY(TagWriter(vocabulary.get()).write(format));
  auto grammar = std::make_shared<const CompiledGrammar>(vocabulary, tag);
  state_->keep({std::string(client), std::move(key), grammar});
  return grammar;
} catch (const std::bad_alloc&) {
  return failure(Code::insufficient_memory, "the system ran out of memory");
} catch (const std::exception& error) {
  return failure(Code::bad_request,
                 "the format cannot be compiled: " + printable(shortened(error.what(), 300)));
}

}  // namespace plumb
