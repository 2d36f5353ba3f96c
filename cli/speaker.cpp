#include "cli/speaker.h"

#include <fmt/core.h>

#include "cluster/start.h"
#include "diagnose/file_role.h"

namespace plumb {
namespace {

// Ids can do without a tokenizer, so one that we cannot use is then only a warning, unless it was
// asked for, or could not be read.
Result<std::unique_ptr<Tokenizer>> tokenizer_for(const ModelFiles& files, Speaks speaks,
                                                 const Options& options, Console& console) {
  if (speaks != Speaks::text && !files.has_vocabulary()) return nullptr;
  auto tokenizer = open_tokenizer(files, console.findings());
  if (tokenizer.ok() || speaks == Speaks::text || options.tokenizer) return tokenizer;
  if (tokenizer.finding().code == Code::read_failed) return tokenizer;
  console.findings().push_back(tokenizer.finding());
  console.findings().back().severity = Severity::warning;
  return nullptr;
}

Result<std::unique_ptr<ModelFiles>> open_partner(const ModelFiles& model, const std::string& name,
                                                 GivenAs place, const Options& options,
                                                 Console& console) {
  auto files = TRY(open_files(options_for_companion(options, name), console));
  const Examination own = examine(*files, false);
  TRY(first_error(own.findings));
  TRY(check_role(own.specimen, place, options.model));
  TRY(first_error(check_pair(examine(model, false).specimen, own.specimen), console.findings()));
  return files;
}

Result<std::unique_ptr<Engine>> start_draft(const Speaker& speaker, JobSize job,
                                            const Options& options, Console& console) {
  const PlacementRequest& given = options.placement;
  Findings told_with_the_model;
  const Placement settled =
      TRY(settle_placement(speaker.model.config, given, job, told_with_the_model));
  const PlacementRequest request{.threads = given.threads,
                                 .batch = given.batch,
                                 .context = settled.context,
                                 .precision = given.precision,
                                 .cache_type = given.cache_type,
                                 .isa = given.isa,
                                 .memory_limit = given.memory_limit,
                                 .sequences = given.sequences};
  // Past its own context a draft only guesses worse, so there is nothing to warn of.
  return start_engine(
      speaker.draft.value(), as_of_now(request), job, [](const Finding&) {}, console.progress());
}

}  // namespace

Result<std::unique_ptr<ModelFiles>> open_projector(const ModelFiles& files, const Options& options,
                                                   Console& console) {
  if (!options.mmproj) return nullptr;
  return open_partner(files, *options.mmproj, GivenAs::mmproj, options, console);
}

Result<Speaker> open_speaker(const Options& options, Speaks speaks, Console& console) {
  const auto files = TRY(open_files(options, console));
  Speaker speaker;
  speaker.model = TRY(checked_model(*files, console.findings()));
  speaker.tokenizer = TRY(tokenizer_for(*files, speaks, options, console));
  speaker.projector = TRY(open_projector(*files, options, console));
  if (options.draft) {
    const auto draft = TRY(open_partner(*files, *options.draft, GivenAs::draft, options, console));
    if (role_of(specimen_of(*draft)) == FileRole::draft_head) {
      return failure(Code::unsupported_feature,
                     "this draft reads the model's hidden states, which Plumbline does not do",
                     {{"file", draft->name()}},
                     "give --draft a small model with the same tokenizer");
    }
    speaker.draft = TRY(checked_model(*draft, console.findings()));
  }
  return speaker;
}

Result<Engines> start_engines(const Speaker& speaker, JobSize job, const Options& options,
                              Console& console) {
  Engines engines;
  Options of_target = options;
  if (speaker.draft) {
    engines.draft = TRY(start_draft(speaker, job, options, console));
    engines.draft_tokens = options.draft_tokens;
    // Its cache takes memory only as it fills.
    of_target.placement.resident_bytes = engines.draft->placement().nodes.front().memory_bytes;
  }
  engines.target = TRY(start_engine(speaker.model, job, of_target, console));
  return engines;
}

std::string draft_summary(const DraftCounts& counts) {
  return fmt::format("draft: {} of {} guesses accepted ({:.0f}%)\n", counts.accepted,
                     counts.drafted, 100 * counts.acceptance_rate());
}

}  // namespace plumb
