#pragma once

#include "conformance/cases/harness.h"

namespace plumb {

// A token, or for want of a tokenizer a word.
struct PromptPiece {
  std::optional<TokenId> id;
  std::string text;

  bool operator==(const PromptPiece& other) const = default;
};
using Pieces = std::vector<PromptPiece>;

// A prompt, and the numbers that the engine gave for it after some earlier ones.
struct StateTrial {
  Prompt prompt;
  std::vector<std::vector<TokenId>> earlier;  // With what it ran of its replies. Empty if unknown.
  uint64_t length = 0;
  uint64_t shared = 0;     // The longest prefix that it has in common with an earlier prompt.
  bool goes_back = false;  // An earlier prompt went on from there with other tokens.
  std::optional<uint64_t> cached;
  Seen warm;
  Seen cold;
};

// Requests to an engine that lead up to one whose numbers are judged. Its texts start like no other
// dialogue's, so no cache holds them. After a failure, further requests are left out.
class Dialogue {
 public:
  // With `plain_replies` they are asked for with log-probabilities, for which adapters steer
  // llama-server to a letter. It fails on a reply that is not UTF-8, as a seeded model's often is.
  Dialogue(Harness& harness, Adapter& engine, uint64_t seed, bool plain_replies)
      : harness_(harness), engine_(engine), seed_(seed), plain_replies_(plain_replies) {}

  Pieces new_text(uint64_t count);
  // `start` and `count` more, of which the first is not how any text so far goes on.
  Pieces longer(Pieces start, uint64_t count);

  void send(const Pieces& prompt) { reply_to(prompt, 1); }
  Pieces reply_to(const Pieces& prompt, uint64_t steps);  // The prompt, and the reply after it.
  void send_at_once(std::span<const Pieces> prompts, uint64_t steps);
  // Sent while the engine replies to the `others`.
  void judge(const Pieces& prompt, std::span<const Pieces> others = {});

  // Nothing if the engine gave no numbers, or could not write its reply, as with partial
  // characters.
  Result<std::optional<StateTrial>> trial() const;
  bool was_refused() const { return was_refused_; }  // A reply was.

 private:
  Pieces passage(uint64_t count, bool starts_a_prompt);
  Pieces pieces_of(std::span<const TokenId> ids) const;
  Pieces written_in(const Reply& reply) const;
  Prompt prompt_of(const Pieces& pieces) const;
  std::vector<Reply> exchange(std::span<const Request> requests);
  bool takes_ids() const;

  Harness& harness_;
  Adapter& engine_;
  uint64_t seed_;
  bool plain_replies_;
  uint64_t passages_ = 0;
  std::vector<Pieces> made_;
  std::vector<Pieces> sent_;
  Status status_;
  bool was_refused_ = false;
  bool is_spoilt_ = false;
  std::optional<StateTrial> trial_;
};

}  // namespace plumb
