// A model whose tokenizer comes from another file.

#include <fmt/core.h>

#include <algorithm>

#include "diagnose/file_role.h"
#include "diagnose/model_traits.h"
#include "formats/sniff.h"
#include "load/check.h"
#include "load/convert.h"
#include "load/forwarding_files.h"
#include "load/open_model.h"

namespace plumb {
namespace {

// Embeddings are padded to a round size, so a tokenizer may be a little short, but never long.
Status check_token_count(uint64_t tokens, uint64_t rows, const Evidence& files,
                         Findings& warnings) {
  constexpr uint64_t usual_padding = 512;
  const bool fits = tokens <= rows && rows - tokens <= std::max<uint64_t>(128, rows / 16);
  if (fits && rows - tokens <= usual_padding) return {};
  Evidence evidence = files;
  evidence.insert(evidence.end(), {{"tokens", tokens}, {"vocabulary", rows}});
  std::string message = fmt::format("the tokenizer has {} tokens, and the model {}", tokens, rows);
  if (!fits) return failure(Code::tokenizer_mismatch, std::move(message), std::move(evidence));
  warnings.push_back(warning(Code::tokenizer_mismatch, std::move(message), std::move(evidence)));
  return {};
}

// Only a warning, since a model's own tokenizer may be the one at fault.
void compare_with_own_tokenizer(const ModelFiles& files, const Vocabulary& other, Evidence evidence,
                                Findings& warnings) {
  if (!files.has_vocabulary()) return;
  Findings ignored;
  const Result<Vocabulary> own = files.vocabulary(ignored);
  if (!own.ok()) return;
  const size_t shared = std::min(own->tokens.size(), other.tokens.size());
  size_t differing = 0;
  for (size_t id = 0; id < shared; ++id) {
    differing += own->kinds[id] == TokenKind::normal && own->tokens[id] != other.tokens[id] ? 1 : 0;
  }
  if (differing <= shared / 16) return;
  evidence.insert(evidence.end(), {{"differing_tokens", differing}, {"tokens", shared}});
  warnings.push_back(warning(Code::tokenizer_mismatch,
                             "the tokenizer gives other text to the ids than the model's own",
                             std::move(evidence)));
}

class WithOtherTokenizer final : public ForwardingFiles {
 public:
  WithOtherTokenizer(std::unique_ptr<ModelFiles> files, Location tokenizer)
      : ForwardingFiles(std::move(files)), tokenizer_(std::move(tokenizer)) {}

  std::optional<std::string> other_tokenizer() const override { return tokenizer_.path; }
  bool has_vocabulary() const override { return true; }

  std::vector<std::string> paths() const override {
    std::vector<std::string> all = files_->paths();
    all.push_back(tokenizer_.path);
    return all;
  }

  Result<Vocabulary> vocabulary(Findings& warnings) const override {
    Findings ignored;
    std::optional<uint64_t> rows;
    if (const Result<Model> described = model(ignored); described.ok()) {
      rows = described->config.vocabulary;
    } else if (const uint64_t stored = traits_of(inspect_model(*files_)).embedding_rows) {
      rows = stored;
    }
    const auto other = TRY(open_other(rows));
    if (!other->has_vocabulary())
      TRY(check_role(inspect_model(*other), GivenAs::tokenizer, name()));
    Findings doubts;  // Beside the point if it is another model's.
    Vocabulary words = TRY(other->vocabulary(doubts));
    const Evidence evidence = {{"tokenizer", tokenizer_.path}, {"model", name()}};
    if (rows) TRY(check_token_count(words.tokens.size(), *rows, evidence, warnings));
    warnings.insert(warnings.end(), doubts.begin(), doubts.end());
    compare_with_own_tokenizer(*files_, words, evidence, warnings);
    return words;
  }

  Result<Metadata> gguf_metadata(const Model& model, Findings& warnings) const override {
    const auto tokenizer = TRY(open_tokenizer(*this, warnings));
    return describe_for_gguf(model, &tokenizer->vocabulary(), warnings);
  }

 private:
  Result<std::unique_ptr<ModelFiles>> open_other(std::optional<uint64_t> rows) const {
    if (tokenizer_.is_folder() || tokenizer_.path.ends_with(".json")) return open_model(tokenizer_);
    SourcePtr source = TRY(tokenizer_.open());
    const FileKind kind = TRY(sniff(*source));
    if (kind == FileKind::other) return dllama_tokenizer_files(std::move(source), rows);
    if (kind != FileKind::dllama_model) return open_model(tokenizer_);
    return failure(Code::wrong_file_role, "the file is a .m model, and holds no tokenizer",
                   {{"file", tokenizer_.path}}, "give the .t file as --tokenizer");
  }

  Location tokenizer_;
};

}  // namespace

std::unique_ptr<ModelFiles> with_tokenizer(std::unique_ptr<ModelFiles> files, Location where) {
  return std::make_unique<WithOtherTokenizer>(std::move(files), std::move(where));
}

}  // namespace plumb
