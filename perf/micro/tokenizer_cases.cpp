#include <memory>

#include "load/synth.h"
#include "perf/micro/cases.h"
#include "platform/file.h"
#include "tokenizer/tokenizer.h"

namespace plumb::micro {
namespace {

using VocabularySource = std::function<Result<Vocabulary>()>;

// The text is not repeated, which would time only the cache of words.
Result<Step> tokenizer_step(const VocabularySource& source, const std::string& text_path,
                            bool decoding) {
  const std::string text = TRY(read_stream(text_path, 1 << 20));
  const std::shared_ptr<const Tokenizer> tokenizer = TRY(Tokenizer::create(TRY(source())));
  const auto encode = [tokenizer, text] {
    Findings warnings;
    return tokenizer->encode(text, {}, warnings);
  };
  if (!decoding) return Step{.run = [encode] { return encode().status(); }, .bytes = text.size()};

  const std::vector<TokenId> ids = TRY(encode());
  const auto decode = [tokenizer, ids] {
    tokenizer->decode(ids);
    return Status();
  };
  return Step{.run = decode, .bytes = tokenizer->decode(ids).size()};
}

}  // namespace

void add_tokenizer_cases(Cases& cases, const std::string& fixtures) {
  const std::string text = join_path(fixtures, "golden_text.txt");
  const auto add = [&](const std::string& name, const VocabularySource& source) {
    cases.push_back(
        {"tokenizer/" + name + "/encode", [=] { return tokenizer_step(source, text, false); }});
    cases.push_back(
        {"tokenizer/" + name + "/decode", [=] { return tokenizer_step(source, text, true); }});
  };
  // The fixtures have every kind of rules, but few tokens.
  add("full_size", [] { return synthetic_vocabulary(vocabulary_size); });
  const std::string folder = join_path(fixtures, "tokenizers");
  for (const std::string& name : list_directory(folder)) {
    const std::string path = join_path(folder, name);
    if (!is_directory(path)) continue;
    add(name, [path] {
      Findings warnings;
      return vocabulary_from_hugging_face(*disk_folder(path), warnings);
    });
  }
}

}  // namespace plumb::micro
