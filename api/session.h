#pragma once

#include <atomic>

#include "api/call.h"
#include "runtime/engine.h"
#include "tokenizer/tokenizer.h"

namespace plumb::api {

// The implementation of plumbline::Model, in the engine's own types.
class Session {
 public:
  Status load(const std::string& name, const plumbline::LoadOptions& options, Call& call);

  // Runs `work` unless another call is in progress, and adds the engine's findings to `call`.
  Status alone(Call& call, const std::function<Status()>& work);

  uint64_t context() const { return engine_->placement().context; }
  Result<std::vector<TokenId>> tokenize(std::string_view text, EncodeOptions how, Call& call) const;
  Result<std::vector<float>> logits(std::span<const TokenId> ids);
  Status generate(std::string_view prompt, const plumbline::GenerateOptions& options,
                  plumbline::Reply& reply, Call& call);
  Status chat(std::span<const plumbline::Message> messages,
              const plumbline::GenerateOptions& options, plumbline::Reply& reply, Call& call);

 private:
  Status answer(std::span<const TokenId> prompt, bool starts_text,
                const plumbline::GenerateOptions& options, plumbline::Reply& reply,
                std::span<const uint64_t> message_ends = {});

  std::string name_;
  std::unique_ptr<Tokenizer> tokenizer_;
  Status tokenizer_status_;  // Why `tokenizer_` is null. Calls that take ids need none.
  Findings remarks_;
  const Notify notify_ = [this](Finding finding) { remarks_.push_back(std::move(finding)); };
  const Progress progress_ = ignore_progress;
  std::shared_ptr<const Cluster> cluster_;  // It has the transport that the engine uses.
  std::unique_ptr<Engine> engine_;
  std::atomic<bool> busy_ = false;
};

}  // namespace plumb::api
