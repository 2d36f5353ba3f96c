// An engine for `--engine command=`, with one fault or none:
// from the table, of Behaviour, or a CacheFault.
//   plumb_faulty_engine [--fault NAME] [--trace FILE --tokens IDS] [--ctx N|model]
//                       [--states-context no] [--spoils-past IDS] MODEL
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "base/json_text.h"
#include "base/strings.h"
#include "conformance/scenarios/engine_faults/fault_table.h"
#include "conformance/scenarios/engine_faults/faulty_cache.h"
#include "conformance/trace/trace.h"
#include "load/check.h"
#include "load/open_model.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb {
namespace {

enum class Behaviour : uint8_t {
  sound,
  tips_routers,  // Sound too: its noise is that of bf16.
  truncates,
  ignores_stop,
  tokenizes_bytes,
  tokenizes_two_bos,
  drops_last_token,
  stale_cache,
  keeps_recurrent_state,
  reuses_prefix_without_state,
  writes_hashes,
  varies,
  varies_despite_promise,
  size_in_32_bits,
  runs_cut_file,
  crashes_on_bad_file,
};

constexpr std::pair<std::string_view, Behaviour> behaviours[] = {
    {"", Behaviour::sound},
    {"tips-routers", Behaviour::tips_routers},
    {"truncates", Behaviour::truncates},
    {"ignores-stop", Behaviour::ignores_stop},
    {"tokenizes-bytes", Behaviour::tokenizes_bytes},
    {"tokenizes-two-bos", Behaviour::tokenizes_two_bos},
    {"drops-last-token", Behaviour::drops_last_token},
    {"stale-cache", Behaviour::stale_cache},
    {"keeps-recurrent-state", Behaviour::keeps_recurrent_state},
    {"reuses-prefix-without-state", Behaviour::reuses_prefix_without_state},
    {"writes-hashes", Behaviour::writes_hashes},
    {"varies", Behaviour::varies},
    {"varies-despite-promise", Behaviour::varies_despite_promise},
    {"size-in-32-bits", Behaviour::size_in_32_bits},
    {"runs-cut-file", Behaviour::runs_cut_file},
    {"crashes-on-bad-file", Behaviour::crashes_on_bad_file},
};

std::vector<TokenId> ids_of(const Json& list) {
  std::vector<TokenId> ids;
  ids.reserve(list.items().size());
  for (const Json& id : list.items())
    ids.push_back(static_cast<TokenId>(id.count().value_or(UINT32_MAX)));
  return ids;
}

class FaultyEngine {
 public:
  std::optional<uint64_t> asked_context;  // Or else the model's.
  bool states_context = true;
  uint64_t most_sound_ids = UINT64_MAX;

  Status load(const std::string& path, std::string_view fault_name) {
    const auto faults = numerical_faults();
    const auto fault = std::ranges::find(faults, fault_name, &NumericalFault::name);
    const std::optional<CacheFault> cache_fault = cache_fault_named(fault_name);
    if (fault == faults.end() && !cache_fault) {
      const auto* named =
          std::ranges::find(behaviours, fault_name, [](const auto& each) { return each.first; });
      if (named == std::end(behaviours)) return failure(Code::bad_usage, "there is no such fault");
      behaviour_ = named->second;
    }
    const auto files = TRY(open(path));
    Findings ignored;
    injection_.model = TRY(checked_model(*files, ignored));
    if (fault != faults.end()) fault->inject(injection_);
    if (behaviour_ == Behaviour::tips_routers)
      injection_.variation = shaking_routers({FloatFormat::bf16}, 1000);
    injection_.variation.edit.drops_last = behaviour_ == Behaviour::drops_last_token;
    tokenizer_ = TRY(open_tokenizer(*files, ignored));
    PlacementRequest request{
        .threads = 1, .precision = Precision::exact, .cache_type = CacheType::f32};
    context_ = asked_context.value_or(injection_.model.config.context);
    request.context = context_;
    replay_ = TRY(Replay::load(injection_.model, request, context_, ignore_progress));
    if (cache_fault) cache_.emplace(*cache_fault, *replay_, injection_.model.config);
    return {};
  }

  Status trace(const std::string& path, std::span<const TokenId> ids) {
    const TraceMaker maker{"faulty engine", {FloatFormat::f32}};
    return write_trace(path, *replay_, ids, maker, injection_.variation).status();
  }

  void serve() {
    const auto say = [](const Json& reply) {
      std::cout << to_json_text(reply) << '\n' << std::flush;
    };
    say(Json::Object{{"protocol", 1},
                     {"name", "faulty engine"},
                     {"ops", Json::Array{"logits", "generate", "tokenize"}},
                     {"context", states_context ? Json(context_) : Json()},
                     {"same_bits", behaviour_ != Behaviour::varies}});
    for (std::string line; std::getline(std::cin, line);) {
      const Result<Json> reply = answer(line);
      say(reply.ok() ? *reply : Json(Json::Object{{"error", reply.finding().message}}));
    }
  }

 private:
  Result<std::unique_ptr<ModelFiles>> open(const std::string& path) const {
    if (behaviour_ == Behaviour::size_in_32_bits &&
        static_cast<int32_t>(regular_file_size(path).value_or(0)) < 0) {
      return failure(Code::bad_metadata, "missing bytes in weight file: 4294967296");
    }
    auto files = open_model(path);
    if (files.ok()) return files;
    if (behaviour_ == Behaviour::crashes_on_bad_file) {
      const rlimit no_core{};
      ::setrlimit(RLIMIT_CORE, &no_core);
      std::abort();
    }
    if (behaviour_ != Behaviour::runs_cut_file) return files;
    std::string bytes = TRY(read_stream(path, UINT32_MAX));
    bytes.append(4096, '\0');  // As a mapping reads past the end.
    return open_gguf_files(memory_source(path, std::move(bytes)));
  }

  Result<Json> answer(const std::string& line) {
    const Json request = TRY(parse_json(line, "request"));
    if (request["op"].text() == "tokenize") return tokenize(request["text"].text().value_or(""));
    if (request["fresh"].boolean() == true) {
      cached_.clear();
      if (cache_) cache_->clear();
    }
    if (request["op"].text() == "generate")
      return generate(ids_of(request["ids"]), request["steps"].count().value_or(0));
    const std::vector<float> logits = TRY(logits_after(ids_of(request["ids"])));
    return Json(Json::Object{{"logits", Json::list(logits)},
                             {"cached", cache_ ? Json(cache_->reused()) : Json()}});
  }

  Result<Json> tokenize(std::string_view text) const {
    Findings ignored;
    std::vector<TokenId> ids = TRY(tokenizer_->encode(text, {}, ignored));
    if (behaviour_ == Behaviour::tokenizes_two_bos) ids.insert(ids.begin(), ids.front());
    if (behaviour_ == Behaviour::tokenizes_bytes) {  // It has lost the merges.
      ids.resize(1);
      ids.reserve(1 + text.size());
      for (const char byte : text) ids.push_back(static_cast<uint8_t>(byte));
    }
    return Json(Json::Object{{"ids", Json::list(ids)}});
  }

  Result<Json> generate(std::vector<TokenId> ids, uint64_t steps) {
    Json::Array written;
    bool stopped = false;
    while (written.size() < steps) {
      const std::vector<float> logits = TRY(logits_after(ids));
      auto best = static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
      if (behaviour_ == Behaviour::writes_hashes) best = '#';
      stopped = behaviour_ != Behaviour::ignores_stop &&
                std::ranges::count(tokenizer_->vocabulary().stop_tokens, best) != 0;
      if (stopped) break;
      ids.push_back(best);
      written.emplace_back(best);
    }
    return Json(Json::Object{{"ids", std::move(written)}, {"stopped", stopped}});
  }

  std::optional<LeftoverState> leftover_for(const std::vector<TokenId>& ids) {
    if (behaviour_ == Behaviour::keeps_recurrent_state) {  // It has no prompt cache.
      constexpr ptrdiff_t remembered = 128;
      const LeftoverState left{
          {all_ids_.end() - std::min(std::ssize(all_ids_), remembered), all_ids_.end()}};
      all_ids_.insert(all_ids_.end(), ids.begin(), ids.end());
      return left.earlier.empty() ? std::nullopt : std::optional(left);
    }
    if (behaviour_ != Behaviour::reuses_prefix_without_state) return std::nullopt;
    const std::vector<TokenId> earlier = std::exchange(cached_, ids);
    const size_t shared = std::ranges::mismatch(earlier, ids).in1 - earlier.begin();
    if (shared == 0 || shared == earlier.size() || shared == ids.size()) return std::nullopt;
    return LeftoverState{earlier, shared};
  }

  Result<std::vector<float>> logits_after(std::vector<TokenId> ids) {
    if (ids.empty()) return failure(Code::bad_usage, "the prompt is empty");
    if (cache_) return cache_->logits_after(ids);
    if (behaviour_ == Behaviour::truncates && ids.size() > context_)
      ids.erase(ids.begin(), ids.end() - static_cast<ptrdiff_t>(context_));
    if (behaviour_ == Behaviour::stale_cache) {  // It goes by the length, not by the content.
      std::copy_n(cached_.begin(), std::min(cached_.size(), ids.size() - 1), ids.begin());
      cached_ = ids;
    }
    std::vector<float> logits;
    const RowSink keep = [&](uint64_t, std::span<const float> row) -> Status {
      logits.assign(row.begin(), row.end());
      return {};
    };
    Variation& variation = injection_.variation;
    variation.leftover = leftover_for(ids);
    const TokenEdit& edit = variation.edit;
    const bool is_varied =
        variation.tap || edit.prepended || edit.dropped || edit.drops_last || variation.leftover;
    const uint64_t last[] = {ids.size() - 1};
    TRY(replay_->run(ids, last, keep, is_varied ? &variation : nullptr));
    if (ids.size() > most_sound_ids) std::ranges::reverse(logits);
    if (behaviour_ == Behaviour::varies || behaviour_ == Behaviour::varies_despite_promise) {
      // The vocabulary is no multiple of the period, so each reply starts at another phase.
      for (float& logit : logits) logit += 1e-6F * static_cast<float>(++jitter_ % 101);
    }
    return logits;
  }

  Behaviour behaviour_ = Behaviour::sound;
  uint64_t context_ = 0;
  Injection injection_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::unique_ptr<Replay> replay_;
  std::optional<FaultyCache> cache_;
  std::vector<TokenId> cached_;
  std::vector<TokenId> all_ids_;
  uint64_t jitter_ = 0;
};

Status run_faulty_engine(std::span<char*> arguments) {
  std::map<std::string, std::string> flags = {{"--fault", ""},
                                              {"--trace", ""},
                                              {"--tokens", ""},
                                              {"--ctx", "768"},
                                              {"--states-context", "yes"},
                                              {"--spoils-past", ""}};
  for (; arguments.size() > 2 && flags.contains(arguments[0]); arguments = arguments.subspan(2))
    flags[arguments[0]] = arguments[1];
  if (arguments.size() != 1)
    return failure(Code::bad_usage, "give [--fault NAME] [--trace FILE --tokens IDS] MODEL");
  FaultyEngine engine;
  engine.asked_context = parse_count(flags["--ctx"]);
  engine.states_context = flags["--states-context"] != "no";
  engine.most_sound_ids = parse_count(flags["--spoils-past"]).value_or(UINT64_MAX);
  TRY(engine.load(arguments[0], flags["--fault"]));
  if (!flags["--trace"].empty()) {
    const Json tokens = TRY(parse_json("[" + flags["--tokens"] + "]", "--tokens"));
    return engine.trace(flags["--trace"], ids_of(tokens));
  }
  engine.serve();
  return {};
}

}  // namespace
}  // namespace plumb

int main(int count, char** arguments) {
  const plumb::Status status = plumb::run_faulty_engine({arguments + 1, arguments + count});
  if (!status.ok()) std::cerr << "error: " << status.finding().message << '\n';
  return status.ok() ? 0 : 1;
}
