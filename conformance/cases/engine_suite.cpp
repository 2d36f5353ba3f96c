#include "conformance/cases/engine_suite.h"

#include <algorithm>

#include "conformance/cases/chat/exchanges.h"
#include "conformance/cases/judges.h"
#include "conformance/cases/loader_cases.h"
#include "conformance/cases/long_prompt.h"
#include "conformance/cases/seeded_files.h"
#include "load/open_model.h"
#include "platform/file.h"
#include "platform/temporary_folder.h"

namespace plumb {
namespace {

constexpr std::pair<std::string_view, Judge> judges[] = {
    {"load", judge_load},
    {"token-ids", judge_token_ids},
    {"bos", judge_bos},
    {"truncation", judge_truncation},
    {"logits", judge_logits},
    {"logits-up-to", judge_long_logits},
    {"logits-past", judge_long_logits},
    {"logits-end", judge_long_logits},
    {"logits-window", judge_long_logits},
    {"logits-rope", judge_long_logits},
    {"golden", judge_golden},
    {"degenerate", judge_degenerate},
    {"greedy", judge_greedy},
    {"stop", judge_stop},
    {"repeat", judge_invariance},
    {"batch", judge_invariance},
    {"cache", judge_invariance},
    {"concurrency", judge_invariance},
    {"state-continued", judge_state},
    {"state-generated", judge_state},
    {"state-branched", judge_state},
    {"state-branched-at-once", judge_state},
    {"state-taken-back", judge_state},
    {"state-taken-far-back", judge_state},
    {"state-unrelated", judge_state},
    {"state-repeated", judge_state},
    {"draft-text", judge_draft_text},
    {"draft-cache", judge_draft_cache},
    {"image-logits", judge_image_logits},
    {"image-cache", judge_image_cache},
    {"against-logits", judge_against_logits},
    {"against-text", judge_against_text},
    {"chat-prompt", judge_chat_prompt},
    {"chat-control-text", judge_control_text},
    {"chat-reply", judge_chat_reply},
    {"chat-malformed", judge_malformed_call},
    {"chat-stream", judge_chat_stream},
    {"chat-schema", judge_chat_schema},
    {"chat-finish", judge_chat_finish},
};

// The model under test. One engine runs at a time, so this is cleared before the next model starts.
struct Stage {
  std::string name;
  std::unique_ptr<TemporaryFolder> folder;
  std::unique_ptr<Harness> harness;

  void clear() {
    harness.reset();
    folder.reset();
  }
};
using Opener = std::function<Status(Stage&)>;

std::vector<CaseSpec> long_cases_among(std::span<const std::weak_ptr<const CaseSpec>> specs) {
  std::vector<CaseSpec> found;
  for (const auto& each : specs) {
    if (const auto spec = each.lock(); spec && is_long_case(*spec)) found.push_back(*spec);
  }
  return found;
}

bool needs_golden(const CaseSpec& spec) { return spec.kind == "golden"; }

void add_model_cases(const std::string& prefix, const Opener& open, const HarnessOptions& options,
                     std::span<const CaseSpec> listed, const std::shared_ptr<Stage>& stage,
                     std::vector<Case>& cases) {
  // Each is owned by its case, so those of the cases that the user has left out expire.
  const auto specs = std::make_shared<std::vector<std::weak_ptr<const CaseSpec>>>();
  for (const CaseSpec& spec : listed) {
    if ((spec.kind.starts_with("against") && !options.against) ||
        (spec.kind.starts_with("image") && !options.tower))
      continue;
    const Judge judge =
        std::ranges::find(judges, spec.kind, &std::pair<std::string_view, Judge>::first)->second;
    const bool is_logit_case = judge == judge_logits || judge == judge_long_logits ||
                               judge == judge_golden || judge == judge_against_logits;
    const auto own = std::make_shared<const CaseSpec>(spec);
    specs->push_back(own);
    cases.push_back({prefix + spec.name,
                     [=]() -> Result<Judgement> {
                       if (!stage->harness || stage->name != prefix) {
                         stage->clear();
                         stage->name = prefix;
                         TRY(open(*stage));
                       }
                       stage->harness->long_cases = long_cases_among(*specs);
                       Result<Judgement> judgement = judge(*stage->harness, *own);
                       if (!judgement.ok()) stage->harness->after(judgement.finding());
                       return judgement;
                     },
                     is_logit_case});
  }
}

void add_loader_cases(const HarnessOptions& options, const std::shared_ptr<Stage>& stage,
                      std::vector<Case>& cases) {
  const auto loaders = std::make_shared<LoaderCases>(options);
  for (const CaseSpec& spec : Catalogue::embedded().cases("loader_cases")) {
    cases.push_back({spec.name, [=] {
                       stage->clear();
                       return loaders->judge(spec);
                     }});
  }
}

Result<Served> served_as(const ModelFiles& files, const ReferenceSide& ours) {
  const std::vector<std::string> paths = files.paths();
  Served served{files.gguf() != nullptr ? paths.front() : files.name()};
  if (files.dllama_file() != nullptr)
    served.tokenizer = files.other_tokenizer().value_or(dllama_tokenizer_path(served.path));
  served.facts = TRY(facts_of(files, ours.model.ok() ? &*ours.model : nullptr));
  return served;
}

Status set_stage(const Served& served, const HarnessOptions& options, Stage& stage) {
  const auto files = TRY(open_model(served.path));
  Findings ignored;
  stage.harness =
      std::make_unique<Harness>(TRY(ReferenceSide::of(*files, ignored)), served, options);
  return {};
}

void add_scripted_cases(const ScriptedFamily& family, const HarnessOptions& options,
                        const std::shared_ptr<Stage>& stage, std::vector<Case>& cases) {
  const Opener open = [&family, options](Stage& empty) -> Status {
    empty.folder = TRY(TemporaryFolder::create());
    return set_stage(TRY(write_chat_model(family, empty.folder->path())), options, empty);
  };
  add_model_cases("scripted-" + family.name + "/", open, options, chat_cases(family.name), stage,
                  cases);
}

Status open_seeded(const Json& entry, const HarnessOptions& options, Stage& stage) {
  stage.folder = TRY(TemporaryFolder::create());
  const TensorType& type = *find_tensor_type(entry["type"].text().value_or(""));
  const std::string stem = join_path(stage.folder->path(), entry["name"].text().value_or(""));
  Model model = seeded_model(entry, options.seed);
  if (options.placement.context > model.config.context) {  // Engines keep to the model's context.
    Json::Object longer = entry.members();
    longer.emplace_back("context", options.placement.context.value_or(0));
    model = seeded_model(longer, options.seed);
  }
  const Served served = TRY(write_seeded(model, stem, options.setup.kind->loads_gguf, type));
  return set_stage(served, options, stage);
}

}  // namespace

Result<std::vector<Case>> engine_suite(const ModelFiles& files, const HarnessOptions& options,
                                       Findings& warnings) {
  const ReferenceSide ours = TRY(ReferenceSide::of(files, warnings));
  Served served = TRY(served_as(files, ours));
  if (options.tower && options.tower->gguf() != nullptr)
    served.projector = options.tower->paths().front();
  const Opener open = [=](Stage& stage) -> Status {
    stage.harness = std::make_unique<Harness>(ours, served, options);
    return {};
  };
  const auto stage = std::make_shared<Stage>();
  TRY(open(*stage));
  std::vector<Case> cases;
  std::vector<CaseSpec> listed = Catalogue::embedded().cases("cases", stage->harness->is_quick());
  if (!options.golden && ours.model.ok()) std::erase_if(listed, needs_golden);
  add_model_cases("", open, options, listed, stage, cases);
  add_model_cases("", open, options, chat_cases(""), stage, cases);
  add_loader_cases(options, stage, cases);
  return cases;
}

Result<std::vector<Case>> seeded_engine_suite(const HarnessOptions& options) {
  if (!options.setup.is_launched()) {
    return failure(Code::bad_usage, "a running engine needs the MODEL that it holds", {},
                   "name the model, or give --launch to try the engine on the suite's own");
  }
  const auto stage = std::make_shared<Stage>();
  std::vector<Case> cases;
  std::vector<CaseSpec> listed = Catalogue::embedded().cases("cases");
  std::erase_if(listed, needs_golden);
  for (const Json& entry : Catalogue::embedded().data["models"].items()) {
    if (!options.setup.kind->loads_gguf && entry["as_m"].boolean() != true) continue;
    const Opener open = [&entry, options](Stage& empty) {
      return open_seeded(entry, options, empty);
    };
    add_model_cases(std::string(entry["name"].text().value_or("")) + "/", open, options, listed,
                    stage, cases);
  }
  if (options.setup.kind->is_server()) {
    for (const ScriptedFamily& family : scripted_families())
      add_scripted_cases(family, options, stage, cases);
  }
  add_loader_cases(options, stage, cases);
  return cases;
}

}  // namespace plumb
