#include "api/session.h"

#include <algorithm>
#include <utility>

#include "api/hardware.h"
#include "base/limits.h"
#include "chat/message_ends.h"
#include "cluster/request.h"
#include "cluster/start.h"
#include "generate/generate.h"
#include "generate/reply_text.h"
#include "load/check.h"
#include "load/named_files.h"

namespace plumb::api {
namespace {

// Passes `text` to the user's callback, and returns whether to go on.
bool hand_over(const std::string& text, const plumbline::GenerateOptions& options) try {
  return text.empty() || !options.on_text || options.on_text(text);
} catch (...) {
  throw CallersException{std::current_exception()};
}

plumbline::Stop published_stop(StopReason reason) {
  if (reason == StopReason::stop_token) return plumbline::Stop::end_of_text;
  return reason == StopReason::steps ? plumbline::Stop::max_tokens : plumbline::Stop::context_full;
}

}  // namespace

Status Session::load(const std::string& name, const plumbline::LoadOptions& options, Call& call) {
  PlacementRequest request = TRY(request_for(options.hardware));
  TRY(check_range("context", static_cast<double>(options.context), limits::context));
  if (options.context != 0) request.context = options.context;
  if (options.precision == plumbline::Precision::exact) request.precision = Precision::exact;
  request.reuses_prompts = true;

  name_ = name;
  cluster_ = request.cluster;
  const auto files = TRY(open_named({name, if_given(options.tokenizer)}, Wanted::whole_model,
                                    call.reads, call.findings));
  const Model model = TRY(checked_model(*files, call.findings));
  auto tokenizer = open_tokenizer(*files, call.findings);
  tokenizer_status_ = tokenizer.status();
  if (tokenizer.ok()) tokenizer_ = tokenizer.take();
  if (!options.tokenizer.empty()) TRY(tokenizer_status_);
  return alone(call, [&]() -> Status {
    // The job that the planner optimizes for.
    constexpr JobSize usual_job{.required = 1, .optional = 256};
    engine_ = TRY(start_engine(model, as_of_now(request), usual_job, notify_, progress_));
    return {};
  });
}

Status Session::alone(Call& call, const std::function<Status()>& work) {
  if (busy_.exchange(true)) {
    return failure(Code::bad_usage, "the model is in the middle of another call", {},
                   "make one call at a time, or load the model once for each thread");
  }
  const auto release = [](std::atomic<bool>* busy) { *busy = false; };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> held(&busy_, release);
  Status status = work();
  std::ranges::move(std::exchange(remarks_, {}), std::back_inserter(call.findings));
  return status;
}

Result<std::vector<TokenId>> Session::tokenize(std::string_view text, EncodeOptions how,
                                               Call& call) const {
  TRY(tokenizer_status_);
  return tokenizer_->encode(text, how, call.findings);
}

Result<std::vector<float>> Session::logits(std::span<const TokenId> ids) {
  if (ids.empty()) return failure(Code::bad_usage, "there are no tokens", {}, "give at least one");
  std::vector<float> last;
  TRY(engine_->evaluate_last(ids, 0, [&](uint64_t /*position*/, std::span<const float> row) {
    last.assign(row.begin(), row.end());
    return Status();
  }));
  return last;
}

Status Session::generate(std::string_view prompt, const plumbline::GenerateOptions& options,
                         plumbline::Reply& reply, Call& call) {
  std::vector<TokenId> ids = TRY(tokenize(prompt, {}, call));
  if (ids.empty() && tokenizer_->vocabulary().bos) ids.push_back(*tokenizer_->vocabulary().bos);
  return answer(ids, false, options, reply);
}

Status Session::chat(std::span<const plumbline::Message> messages,
                     const plumbline::GenerateOptions& options, plumbline::Reply& reply,
                     Call& call) {
  TRY(tokenizer_status_);
  if (messages.empty())
    return failure(Code::bad_usage, "there are no messages", {}, "give at least one");
  const Vocabulary& vocabulary = tokenizer_->vocabulary();
  if (vocabulary.chat_template.empty() && !fallback_chat_template(vocabulary)) {
    return failure(Code::bad_chat_template, "the model has no chat template", {{"file", name_}},
                   "give generate() a plain prompt");
  }
  const ChatTemplate chat_template = TRY(chat_template_of(vocabulary, name_, call.findings));
  Conversation conversation;
  for (const auto& each : messages)
    conversation.messages.push_back(chat_message(each.role, each.content));
  const RenderedChat chat = TRY(render_conversation(chat_template, conversation, vocabulary));
  const std::vector<TokenId> ids = TRY(encode_rendered(chat, *tokenizer_, call.findings));
  return answer(ids, true, options, reply,
                message_ends(chat_template, conversation, chat, ids, *tokenizer_));
}

Status Session::answer(std::span<const TokenId> prompt, bool starts_text,
                       const plumbline::GenerateOptions& options, plumbline::Reply& reply,
                       std::span<const uint64_t> message_ends) {
  TRY(check_range("temperature", options.temperature, 1e6));
  TRY(check_range("top_p", options.top_p, 1));
  Generation job{.prompt = prompt,
                 .steps = options.max_tokens,
                 .sampling = {options.temperature, options.top_k, options.top_p, options.seed},
                 .reuses_cache = true,
                 .message_ends = message_ends};
  std::vector<std::string> stops;
  if (!options.ignore_eos) {
    job.stop_tokens = tokenizer_->vocabulary().stop_tokens;
    stops = tokenizer_->vocabulary().stop_strings;
  }

  ReplyText characters(*tokenizer_, starts_text, std::move(stops));
  const auto add = [&](const std::string& text) {
    reply.text += text;
    if (!hand_over(text, options)) reply.stop = plumbline::Stop::cancelled;
    return reply.stop != plumbline::Stop::cancelled;
  };
  const Result<StopReason> ending = plumb::generate(*engine_, job, [&](TokenId id) -> Status {
    reply.tokens.push_back(id);
    if (std::ranges::count(job.stop_tokens, id) != 0) return {};
    if (add(characters.add(id)) && !characters.has_stopped()) return {};
    return failure(Code::interrupted, "stopped by the caller, or by a stop string");
  });
  if (reply.stop == plumbline::Stop::cancelled) return {};
  if (characters.has_stopped()) {
    reply.stop = plumbline::Stop::end_of_text;
    return {};
  }
  add(characters.finish());
  reply.stop = ending.ok() ? published_stop(*ending) : plumbline::Stop::failed;
  return ending.status();
}

}  // namespace plumb::api
