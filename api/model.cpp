#include "api/session.h"

namespace plumbline {
namespace {

using plumb::Status;
using plumb::api::Call;
using plumb::api::Session;

template <class T, class Work>
Result<T> call_on(Session* session, const Work& work) {
  Result<T> result;
  plumb::api::run_call(result, [&](Call& call) -> Status {
    if (session != nullptr) return session->alone(call, [&] { return work(result.value, call); });
    return plumb::failure(plumb::Code::bad_usage, "no model is loaded", {},
                          "see the findings of Model::load()");
  });
  return result;
}

}  // namespace

class __attribute__((visibility("hidden"))) Model::State : public Session {};

Model::Model() noexcept = default;
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

Result<Model> Model::load(const std::string& model, const LoadOptions& options) {
  Result<Model> result;
  std::unique_ptr<State> state;
  plumb::api::run_call(result, [&](Call& call) {
    state = std::make_unique<State>();
    return state->load(model, options, call);
  });
  if (result.ok()) result.value.state_ = std::move(state);
  return result;
}

uint64_t Model::context() const { return state_ ? state_->context() : 0; }

Result<std::vector<Token>> Model::tokenize(std::string_view text, const TokenizeOptions& options) {
  return call_on<std::vector<Token>>(state_.get(), [&](auto& tokens, Call& call) -> Status {
    tokens = TRY(state_->tokenize(text, {options.add_bos, options.parse_special}, call));
    return {};
  });
}

Result<std::vector<float>> Model::logits(const std::vector<Token>& tokens) {
  return call_on<std::vector<float>>(state_.get(), [&](auto& row, Call& /*call*/) -> Status {
    row = TRY(state_->logits(tokens));
    return {};
  });
}

Result<Reply> Model::generate(std::string_view prompt, const GenerateOptions& options) {
  return call_on<Reply>(state_.get(), [&](Reply& reply, Call& call) {
    return state_->generate(prompt, options, reply, call);
  });
}

Result<Reply> Model::chat(const std::vector<Message>& messages, const GenerateOptions& options) {
  return call_on<Reply>(state_.get(), [&](Reply& reply, Call& call) {
    return state_->chat(messages, options, reply, call);
  });
}

}  // namespace plumbline
