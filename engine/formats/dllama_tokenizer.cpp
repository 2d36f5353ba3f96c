#include "formats/dllama_tokenizer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/limits.h"
#include "base/reader.h"
#include "formats/sniff.h"

namespace plumb {
namespace {

constexpr uint32_t fixed_tokenizer_magic = 0x567123;
constexpr uint32_t keyed_tokenizer_magic = 0x567124;
constexpr uint32_t dllama_token_bytes_limit = 1 << 16;

enum class TokenizerKey : uint8_t {
  version,
  token_count,
  longest_token,
  bos,
  eos,
  pad,
  chat_eos,
  template_size,
  stop_text_bytes,
  end_token_count,
  add_bos,
};
constexpr size_t tokenizer_key_count = 11;

class DllamaTokenizerReader {
 public:
  explicit DllamaTokenizerReader(const ByteSource& source)
      : source_(source), reader_(source, limits::header_bytes) {}

  Result<DllamaTokenizerFile> read(std::optional<uint64_t> model_vocabulary) {
    const auto first = TRY(reader_.number<uint32_t>("the magic"));
    if (first == keyed_tokenizer_magic) {
      TRY(read_keyed());
    } else if (first == fixed_tokenizer_magic) {
      TRY(read_fixed());
    } else if (first != 0 && first <= dllama_token_bytes_limit) {  // The longest token's length.
      TRY(read_headless(model_vocabulary));
    } else {
      return malformed("the file is not a distributed-llama tokenizer", "magic", first);
    }
    return std::move(file_);
  }

 private:
  Finding malformed(std::string message, std::string name, int64_t value) const {
    return failure(
        Code::bad_tokenizer, std::move(message),
        {{"file", source_.name()}, {"offset", reader_.offset()}, {std::move(name), value}});
  }

  std::optional<int32_t> value(TokenizerKey key) const { return values_[static_cast<size_t>(key)]; }

  Result<uint64_t> size(TokenizerKey key) const {
    const int32_t stated = value(key).value_or(0);
    if (stated >= 0) return static_cast<uint64_t>(stated);
    return malformed("a size in the tokenizer's header is negative", "key", static_cast<int>(key));
  }

  Status read_token() {
    file_.scores.push_back(TRY(reader_.number<float>("a token's score")));
    const auto bytes = TRY(reader_.number<uint32_t>("a token's length"));
    if (bytes == 0) return malformed("a token is empty", "token", std::ssize(file_.tokens));
    file_.tokens.push_back(TRY(reader_.bytes(bytes, dllama_token_bytes_limit, "a token")));
    return {};
  }

  Status read_tokens(uint64_t count) {
    constexpr uint64_t shortest_entry = 9;
    TRY(reader_.expect(count, limits::vocabulary, shortest_entry, "the tokens"));
    file_.tokens.reserve(count);
    while (file_.tokens.size() < count) TRY(read_token());
    return {};
  }

  // Only Llama 2 ran in those days, so its ids were taken for granted.
  Status read_headless(std::optional<uint64_t> count) {
    file_.bos = 1;
    file_.end_tokens = {2};
    if (count) return read_tokens(*count);
    while (reader_.offset() < source_.size()) {
      TRY(reader_.expect(file_.tokens.size() + 1, limits::vocabulary, 0, "the tokens"));
      TRY(read_token());
    }
    return {};
  }

  Status read_fixed() {
    const auto count = TRY(reader_.number<uint32_t>("the token count"));
    TRY(reader_.number<uint32_t>("the longest token's length"));
    file_.bos = TRY(reader_.number<int32_t>("the BOS id"));
    file_.end_tokens.push_back(TRY(reader_.number<int32_t>("the EOS id")));
    TRY(reader_.number<int32_t>("the padding id"));
    return read_tokens(count);
  }

  Status read_keys() {
    const auto header_bytes = TRY(reader_.number<int32_t>("the header's size"));
    if (header_bytes < 8 || header_bytes % 8 != 0) {
      return malformed("the tokenizer's header has an impossible size", "size", header_bytes);
    }
    const uint64_t pairs = header_bytes / 8 - 1;
    TRY(reader_.expect(pairs, limits::metadata_keys, 8, "the header"));
    for (uint64_t i = 0; i < pairs; ++i) {
      const auto key = TRY(reader_.number<uint32_t>("a key"));
      // An unknown key may announce bytes after the header, so it cannot be skipped.
      if (key >= values_.size()) {
        return failure(Code::unsupported_version, "the tokenizer's header has an unknown key",
                       {{"file", source_.name()}, {"key", key}});
      }
      values_[key] = TRY(reader_.number<int32_t>("a key's value"));
    }
    return {};
  }

  // Version 0 has a list of role markers in place of a template.
  Status skip_role_markers(uint64_t count) {
    TRY(reader_.expect(count, limits::metadata_keys, 4, "the role markers"));
    uint64_t bytes = 0;
    for (uint64_t i = 0; i < count; ++i) bytes += TRY(reader_.number<uint32_t>("a role marker"));
    return reader_.bytes(bytes, limits::string_bytes, "the role markers").status();
  }

  Status read_keyed() {
    TRY(read_keys());
    const int32_t version = value(TokenizerKey::version).value_or(-1);
    const uint64_t template_size = TRY(size(TokenizerKey::template_size));
    if (version == 0) {
      TRY(skip_role_markers(template_size));
    } else if (version == 1) {
      file_.chat_template =
          TRY(reader_.bytes(template_size, limits::string_bytes, "the chat template"));
    } else {
      return failure(Code::unsupported_version, "the tokenizer's version is not 0 or 1",
                     {{"file", source_.name()}, {"version", version}});
    }
    const uint64_t stop_bytes = TRY(size(TokenizerKey::stop_text_bytes));
    file_.stop_text = TRY(reader_.bytes(stop_bytes, limits::string_bytes, "the stop text"));

    file_.bos = value(TokenizerKey::bos).value_or(-1);
    file_.add_bos = value(TokenizerKey::add_bos).value_or(1) == 1;
    for (const TokenizerKey key : {TokenizerKey::eos, TokenizerKey::chat_eos}) {
      if (const auto id = value(key)) file_.end_tokens.push_back(*id);
    }
    const uint64_t listed = TRY(size(TokenizerKey::end_token_count));
    TRY(reader_.expect(listed, limits::metadata_keys, 4, "the end tokens"));
    for (uint64_t i = 0; i < listed; ++i) {
      file_.end_tokens.push_back(TRY(reader_.number<int32_t>("an end token")));
    }
    return read_tokens(TRY(size(TokenizerKey::token_count)));
  }

  const ByteSource& source_;
  Reader reader_;
  std::array<std::optional<int32_t>, tokenizer_key_count> values_;
  DllamaTokenizerFile file_;
};

void append_tokenizer_word(std::string& bytes, int64_t value) {
  const auto word = std::bit_cast<std::array<char, 4>>(static_cast<uint32_t>(value));
  bytes.append(word.data(), word.size());
}

}  // namespace

bool is_dllama_tokenizer(std::string_view first_bytes) {
  uint32_t first = 0;
  if (first_bytes.size() < sizeof(first)) return false;
  std::memcpy(&first, first_bytes.data(), sizeof(first));
  if (first == fixed_tokenizer_magic || first == keyed_tokenizer_magic) return true;
  constexpr std::string_view unknown_entry("\0\0\0\0\5\0\0\0<unk>", 13);
  return first <= dllama_token_bytes_limit && first_bytes.substr(4).starts_with(unknown_entry);
}

Result<DllamaTokenizerFile> read_dllama_tokenizer(const ByteSource& source,
                                                  std::optional<uint64_t> model_vocabulary) {
  Result<DllamaTokenizerFile> file = DllamaTokenizerReader(source).read(model_vocabulary);
  if (!file.ok()) return lookalike_or(source, file.finding());
  return file;
}

std::string dllama_tokenizer_bytes(const DllamaTokenizerFile& file) {
  int64_t longest = 0;
  for (const std::string& token : file.tokens) longest = std::max<int64_t>(longest, token.size());
  std::vector<std::pair<TokenizerKey, int64_t>> keys = {
      {TokenizerKey::bos, file.bos},
      {TokenizerKey::version, 1},
      {TokenizerKey::token_count, std::ssize(file.tokens)},
      {TokenizerKey::longest_token, longest},
      {TokenizerKey::template_size, std::ssize(file.chat_template)},
      {TokenizerKey::end_token_count, std::ssize(file.end_tokens)},
      {TokenizerKey::add_bos, file.add_bos ? 1 : 0},
  };
  std::erase(keys, std::pair(TokenizerKey::template_size, int64_t{0}));

  std::string bytes;
  append_tokenizer_word(bytes, keyed_tokenizer_magic);
  append_tokenizer_word(bytes, 8 + 8 * std::ssize(keys));
  for (const auto& [key, value] : keys) {
    append_tokenizer_word(bytes, static_cast<int64_t>(key));
    append_tokenizer_word(bytes, value);
  }
  bytes += file.chat_template;
  for (const int32_t id : file.end_tokens) append_tokenizer_word(bytes, id);
  for (size_t id = 0; id < file.tokens.size(); ++id) {
    append_tokenizer_word(bytes, std::bit_cast<uint32_t>(file.scores[id]));
    append_tokenizer_word(bytes, std::ssize(file.tokens[id]));
    bytes += file.tokens[id];
  }
  return bytes;
}

}  // namespace plumb
