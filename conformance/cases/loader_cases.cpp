#include "conformance/cases/loader_cases.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "conformance/cases/judges.h"
#include "conformance/cases/seeded_files.h"
#include "load/synth.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/memory.h"
#include "platform/temporary_folder.h"

namespace plumb {
namespace {

// Whatever its size, the file computes what the small model does.
Result<ReferenceSide> loader_side() {
  ReferenceSide side{loader_model()};
  side.tokenizer = TRY(Tokenizer::create(synthetic_vocabulary(side.model->config.vocabulary)));
  return side;
}

Status cut_end(const std::string& path, uint64_t bytes) {
  const std::string whole = TRY(read_stream(path, UINT32_MAX));
  return write_file(path, std::string_view(whole).substr(0, whole.size() - bytes));
}

Status check_possible(const CaseSpec& spec, const Setup& setup) {
  if (!setup.is_launched())
    return cannot_judge("needs --launch, to start the engine on other files");
  if (spec.kind.find("shard") != std::string::npos && !setup.kind->loads_shards)
    return cannot_judge("this engine takes no split models");
  if (spec.kind == "projector" && !setup.takes_projector())
    return cannot_judge("the command has no {mmproj}");
  const uint64_t needed = spec.bytes + spec.bytes / 8 + (uint64_t{1} << 30);
  if (spec.kind == "large" && available_memory().value_or(UINT64_MAX) < needed) {
    return cannot_judge(
        fmt::format("the engine would need {} of free memory", format_byte_size(needed)));
  }
  return {};
}

}  // namespace

LoaderCases::LoaderCases(HarnessOptions options) : options_(std::move(options)) {
  options_.against.reset();
  options_.setup.model_name.clear();
  options_.placement = {};
  options_.met = [](const Adapter&) {};
}

Result<Judgement> LoaderCases::judge(const CaseSpec& spec) {
  TRY(check_possible(spec, options_.setup));
  TRY(check_command_serves_any_model());
  const auto folder = TRY(TemporaryFolder::create());
  const Result<Served> served = files_for(spec, folder->path());
  if (!served.ok() && served.finding().code == Code::disk_full)
    return cannot_judge("TMPDIR has no room, or allows no sparse files");
  TRY(served.status());
  return spec.kind == "cut" || spec.kind == "missing-shard" ? judge_damaged(*served)
                                                            : judge_sound(*served);
}

// Otherwise a command that is tied to one model would fail on sound files, and pass on damaged
// ones.
Status LoaderCases::check_command_serves_any_model() {
  if (control_) return *control_;
  const auto folder = TRY(TemporaryFolder::create());
  const Served served = TRY(files_for({}, folder->path()));
  const Result<Judgement> small = judge_sound(served);
  if (!small.ok() && (small.finding().code == Code::interrupted ||
                      small.finding().code == Code::engine_unreachable))
    return small.status();
  control_ = Status();
  if (!small.ok() || small->verdict != Verdict::pass) {
    control_ = cannot_judge("the command fails on a small sound model too: " +
                            shortened(small.ok() ? small->detail : small.finding().message, 160));
  }
  return *control_;
}

Result<Served> LoaderCases::files_for(const CaseSpec& spec, const std::string& folder) const {
  const Model model = loader_model(spec.kind == "large" ? spec.bytes : 0);
  Served served = TRY(write_seeded(model, join_path(folder, "model"),
                                   options_.setup.kind->loads_gguf, tensor_type(TypeId::f32)));
  if (spec.kind == "cut") TRY(cut_end(served.path, spec.bytes));
  if (spec.kind == "projector") {
    served.projector = join_path(folder, "mmproj.gguf");
    TRY(write_seeded_projector(served.projector, model.config.d_model, 0));
  }
  if (spec.kind.find("shard") == std::string::npos) return served;
  const std::vector<std::string> parts = TRY(write_shards(served.path, 3));
  remove_file(served.path);
  if (spec.kind == "missing-shard") remove_file(parts[1]);
  served.path = served.facts.file = parts[0];
  return served;
}

Result<Judgement> LoaderCases::judge_sound(const Served& served) const {
  Harness harness(TRY(loader_side()), served, options_);
  const Adapter& engine = *TRY(harness.engine());
  if (!served.projector.empty() && !options_.setup.mentions("{mmproj}") && !engine.has_projector) {
    return cannot_judge("the engine has not taken the projector; put {mmproj} in the command");
  }
  const CaseSpec few{.tokens = 6, .positions = 3, .steps = 2};
  const Result<Comparison> numbers = compare_with_reference(harness, few);
  if (numbers.ok()) {
    return pass_if(numbers->within_limits, numbers->within_limits
                                               ? "it loads, and computes the right numbers"
                                               : "it loads, but " + numbers->summary());
  }
  if (numbers.finding().severity == Severity::error) return numbers.status();
  if (engine.capabilities.generates) TRY(texts_of(harness, few, Harness::Side::first));
  return pass_if(true, "it loads, and answers");
}

Result<Judgement> LoaderCases::judge_damaged(const Served& served) const {
  Harness harness(TRY(loader_side()), served, options_);
  const Result<Adapter*> engine = harness.engine();
  Status outcome = engine.status();
  if (engine.ok() && (*engine)->capabilities.generates) {
    outcome =
        (*engine)->complete({harness.prompt_of("a b", (*engine)->capabilities), 1, true}).status();
  }
  if (outcome.ok()) return pass_if(false, "it runs the damaged model without a word");
  if (outcome.finding().code != Code::engine_refused) return outcome;
  return pass_if(true, shortened(outcome.finding().message, 200));
}

}  // namespace plumb
