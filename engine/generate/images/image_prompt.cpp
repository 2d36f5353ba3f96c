#include "generate/images/image_prompt.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "chat/image_parts.h"
#include "chat/message_ends.h"

namespace plumb {
namespace {

constexpr std::string_view image_marker = "<|image|>";

struct ImageTokens {
  ImagePlaceholder placeholder;
  std::string_view repeated;  // Once for each vector.
  std::string_view opening;   // These two go around the whole image's vectors.
  std::string_view closing;
  std::string_view required;  // A model without this token was not made for the tower.
  std::string_view beneath;   // What layers that look at ids see of the vectors.
};

// In the order of TowerKind.
constexpr ImageTokens image_tokens[] = {
    {{"", "<image>", ""},
     "<image>",
     "<fake_token_around_image><global-img>",
     "<fake_token_around_image>",
     "<fake_token_around_image>",
     "<image>"},
    {{"<|vision_start|>", "<|image_pad|>", "<|vision_end|>"},
     "<|image_pad|>",
     "",
     "",
     "<|vision_start|>",
     "<|image_pad|>"},
    {{"", "<start_of_image>", ""},
     "<image_soft_token>",
     "\n\n<start_of_image>",
     "<end_of_image>\n\n",
     "<start_of_image>",
     "<image_soft_token>"},
    {{"", "<|image|>", ""}, "<|image|>", "<|image>", "<image|>", "<|image>", "<pad>"},
};

std::optional<TokenId> id_of(const Vocabulary& vocabulary, std::string_view token) {
  const auto found = std::ranges::find(vocabulary.tokens, token);
  if (found == vocabulary.tokens.end()) return std::nullopt;
  return static_cast<TokenId>(found - vocabulary.tokens.begin());
}

// Inserts the vectors' tokens, and moves what follows them.
ImagePrompt with_vectors(const TokensAround& around, std::span<const uint64_t> tile_tokens,
                         TokenId id, const std::vector<uint64_t>& ends) {
  ImagePrompt prompt{.message_ends = ends};
  auto next = around.ids.begin();
  for (size_t tile = 0; tile < around.places.size(); ++tile) {
    const auto place = around.ids.begin() + around.places[tile];
    prompt.ids.insert(prompt.ids.end(), std::exchange(next, place), place);
    prompt.places.push_back(prompt.ids.size());
    prompt.ids.insert(prompt.ids.end(), tile_tokens[tile], id);
    for (size_t i = 0; i < ends.size(); ++i)
      prompt.message_ends[i] += ends[i] > around.places[tile] ? tile_tokens[tile] : 0;
  }
  prompt.ids.insert(prompt.ids.end(), next, around.ids.end());
  return prompt;
}

void drop_doubled_bos(TokensAround& around, const Vocabulary& vocabulary) {
  const size_t dropped = plumb::drop_doubled_bos(around.ids, vocabulary);
  for (uint64_t& place : around.places) place -= std::min<uint64_t>(place, dropped);
}

class PromptMaker {
 public:
  PromptMaker(const PromptImages& images, TowerKind kind, const Tokenizer& tokenizer)
      : images_(images), tokens_(image_tokens[static_cast<size_t>(kind)]), tokenizer_(tokenizer) {
    for (const auto& image : images)
      tile_tokens_.insert(tile_tokens_.end(), image->tiling.tiles(), image->tile_tokens);
  }

  const ImagePlaceholder& placeholder() const { return tokens_.placeholder; }

  // Replaces each placeholder, and encodes all but the vectors' tokens.
  Result<TokensAround> encode(RenderedChat& chat, bool add_bos, Findings& warnings) const {
    if (!has_token(tokenizer_.vocabulary(), tokens_.required)) {
      return failure(Code::projector_mismatch,
                     "the model lacks the token that goes before this tower's images",
                     {{"token", tokens_.required}});
    }
    std::vector<TextRange> places = occurrences_outside_input(chat, placeholder().token);
    if (places.size() != images_.size()) {
      return failure(Code::bad_usage, "the prompt does not have one place for each image",
                     {{"places", places.size()}, {"images", images_.size()}},
                     "in plain text, write <|image|> once for each; in a conversation, give images "
                     "only in the user's messages");
    }
    std::vector<std::string> texts;
    std::vector<std::vector<size_t>> offsets(images_.size());
    texts.reserve(images_.size());
    for (size_t i = 0; i < images_.size(); ++i)
      texts.push_back(text_around(images_[i]->tiling, offsets[i]));
    chat = spliced(chat, places, texts);
    std::vector<TextRange> gaps;
    for (size_t i = 0; i < images_.size(); ++i) {
      for (const size_t offset : offsets[i])
        gaps.push_back({places[i].begin + offset, places[i].begin + offset});
    }
    return encode_between(chat.text, gaps, {.add_bos = add_bos, .plain_ranges = chat.input_ranges},
                          tokenizer_, warnings);
  }

  ImagePrompt filled(const TokensAround& around, const std::vector<uint64_t>& ends = {}) const {
    return with_vectors(around, tile_tokens_, beneath(), ends);
  }

  std::optional<TokenId> repeated() const {
    return id_of(tokenizer_.vocabulary(), tokens_.repeated);
  }

  // Takes out a run of that token for each tile.
  Result<TokensAround> emptied(std::span<const TokenId> ids, TokenId repeated) const {
    TokensAround around;
    const uint64_t given = std::ranges::count(ids, repeated);
    const auto is_repeated = [&](TokenId id) { return id == repeated; };
    for (const uint64_t count : tile_tokens_) {
      const auto run = std::ranges::find(ids, repeated);
      around.ids.insert(around.ids.end(), ids.begin(), run);
      ids = {run, ids.end()};
      if (given != tokens_of(images_) || !std::ranges::all_of(ids.first(count), is_repeated)) {
        return failure(Code::bad_usage, "the image tokens among the ids do not fit the images",
                       {{"token", repeated}, {"count", given}, {"expected", tokens_of(images_)}},
                       "give the ids that the processor made for these images, or give text");
      }
      around.places.push_back(around.ids.size());
      ids = ids.subspan(count);
    }
    around.ids.insert(around.ids.end(), ids.begin(), ids.end());
    return around;
  }

 private:
  // Gemma 3's GGUF files leave that token out, and nothing in them looks at it.
  TokenId beneath() const { return id_of(tokenizer_.vocabulary(), tokens_.beneath).value_or(0); }

  // `offsets` gets the place of each tile's vectors.
  std::string text_around(const Tiling& tiling, std::vector<size_t>& offsets) const {
    std::string text;
    for (uint64_t row = 1; row <= tiling.rows; ++row) {
      for (uint64_t column = 1; column <= tiling.columns; ++column) {
        text += fmt::format("{}<row_{}_col_{}>", tokens_.closing, row, column);
        offsets.push_back(text.size());
      }
      text += row == tiling.rows ? "\n\n" : "\n";
    }
    offsets.push_back(text.append(tokens_.opening).size());
    return text.append(tokens_.closing);
  }

  const PromptImages& images_;
  const ImageTokens& tokens_;
  const Tokenizer& tokenizer_;
  std::vector<uint64_t> tile_tokens_;
};

}  // namespace

Result<ImagePrompt> conversation_prompt(const ChatTemplate& chat_template,
                                        const Conversation& conversation,
                                        const PromptImages& images, TowerKind kind,
                                        const Tokenizer& tokenizer, Findings& warnings,
                                        const CheckText& check_text) {
  const PromptMaker maker(images, kind, tokenizer);
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  RenderedChat chat =
      TRY(render_with_images(chat_template, conversation, vocabulary, maker.placeholder()));
  if (check_text) TRY(check_text(chat.text));
  TokensAround around = TRY(maker.encode(chat, false, warnings));
  drop_doubled_bos(around, vocabulary);
  ImagePrompt prompt =
      maker.filled(around, message_ends(chat_template, conversation, chat, around.ids, tokenizer));
  prompt.chat = std::move(chat);
  return prompt;
}

Result<ImagePrompt> audio_prompt(const ChatTemplate& chat_template,
                                 const Conversation& conversation,
                                 std::span<const uint64_t> clip_tokens, const Tokenizer& tokenizer,
                                 Findings& warnings, const CheckText& check_text) {
  constexpr ImagePlaceholder placeholder{"", "<|audio|>", ""};
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  RenderedChat chat = TRY(render_with_images(chat_template, conversation, vocabulary, placeholder));
  TRY(check_text(chat.text));
  std::vector<TextRange> gaps = occurrences_outside_input(chat, placeholder.token);
  if (gaps.size() != clip_tokens.size()) {
    return failure(Code::bad_usage, "the prompt does not have one place for each clip",
                   {{"places", gaps.size()}, {"clips", clip_tokens.size()}});
  }
  chat = spliced(chat, gaps, std::vector<std::string>(gaps.size()));
  TokensAround around = TRY(encode_between(
      chat.text, gaps, {.add_bos = false, .plain_ranges = chat.input_ranges}, tokenizer, warnings));
  drop_doubled_bos(around, vocabulary);
  ImagePrompt prompt =
      with_vectors(around, clip_tokens, 0,
                   message_ends(chat_template, conversation, chat, around.ids, tokenizer));
  prompt.chat = std::move(chat);
  return prompt;
}

Result<ImagePrompt> text_prompt(const std::string& text, EncodeOptions options,
                                const PromptImages& images, TowerKind kind,
                                const Tokenizer& tokenizer, Findings& warnings) {
  const PromptMaker maker(images, kind, tokenizer);
  RenderedChat chat{text};
  if (!options.parse_special && !text.empty()) chat.input_ranges = {{0, text.size()}};
  std::vector<TextRange> places = occurrences(text, image_marker);
  if (places.empty() && occurrences_outside_input(chat, maker.placeholder().token).empty())
    places.assign(images.size(), {0, 0});
  chat = spliced(chat, places, std::vector(places.size(), maker.placeholder().whole()));
  return maker.filled(TRY(maker.encode(chat, options.add_bos, warnings)));
}

Result<ImagePrompt> token_prompt(std::span<const TokenId> ids, const PromptImages& images,
                                 TowerKind kind, const Tokenizer& tokenizer, Findings& warnings) {
  const PromptMaker maker(images, kind, tokenizer);
  if (const auto repeated = maker.repeated(); repeated && std::ranges::count(ids, *repeated) != 0)
    return maker.filled(TRY(maker.emptied(ids, *repeated)));
  ImagePrompt prompt = TRY(text_prompt("", {.add_bos = false}, images, kind, tokenizer, warnings));
  if (!ids.empty() && ids.front() == tokenizer.vocabulary().bos) {
    prompt.ids.insert(prompt.ids.begin(), ids.front());
    for (uint64_t& place : prompt.places) ++place;
    ids = ids.subspan(1);
  }
  prompt.ids.insert(prompt.ids.end(), ids.begin(), ids.end());
  return prompt;
}

}  // namespace plumb
