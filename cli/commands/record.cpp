// The commands that record what a model computes, and the one that compares two records.
#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/file_content.h"
#include "cli/inputs.h"
#include "conformance/catalogue.h"
#include "conformance/record_golden.h"
#include "conformance/trace/diff.h"
#include "hub/ollama.h"
#include "hub/url.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/output_file.h"

namespace plumb {
namespace {

struct Recording {
  Model model;
  std::string name;
  std::vector<TokenId> tokens;
  Options options;
};

// The input defaults to `usual_count` tokens of the suite's text, and the precision to exact.
Result<Recording> recording_for(const Options& options, uint64_t usual_count, Console& console) {
  const auto files =
      TRY(open_files(options, console, Wanted::whole_model, ModelfileUse::weights_only));
  Recording job{
      TRY(checked_model(*files, console.findings())), file_name(files->name()), {}, options};
  if (!options.precision_given) job.options.placement.precision = Precision::exact;
  job.options.placement.layer_by_layer = LayerByLayer::if_too_large;

  const bool has_input = input_is_text(options) || options.tokens || options.tokens_file;
  std::unique_ptr<Tokenizer> tokenizer;
  if (input_is_text(options) || (!has_input && files->has_vocabulary()))
    tokenizer = TRY(open_tokenizer(*files, console.findings()));
  if (has_input) {
    job.tokens = TRY(input_tokens(options, tokenizer.get(), console));
  } else {
    const uint64_t count =
        std::min(usual_count, options.placement.context.value_or(job.model.config.context));
    job.tokens = passage_tokens(tokenizer.get(), job.model.config.vocabulary, 0, count);
  }
  if (job.tokens.empty()) return failure(Code::bad_usage, "there are no tokens to record");
  TRY(check_token_ids(job.tokens, job.model.config.vocabulary));
  console.set("path", options.out);
  console.set("tokens", Json::list(job.tokens));
  return job;
}

Result<Trace> trace_at(const std::string& path) {
  const SourcePtr source = TRY(open_file(path));
  return Trace::read(source);
}

bool names_model(const std::string& name) {
  if (is_directory(name)) return true;
  if (!regular_file_size(name)) return is_remote_model(name) || name.starts_with(ollama_scheme);
  const Result<FileContent> content = content_of(name);
  if (!content.ok()) return false;
  // A damaged trace looks like other weights.
  const bool is_in_model_folder =
      name.ends_with(".safetensors") && path_exists(join_path(parent_path(name), "config.json"));
  return *content == FileContent::gguf_model || *content == FileContent::dllama_model ||
         *content == FileContent::model_part ||
         (*content == FileContent::other_model && is_in_model_folder);
}

Status check_not_models(const std::vector<std::string>& names) {
  if (!std::ranges::all_of(names, names_model)) return {};
  std::string command = "plumb compare";
  for (const std::string& name : names) {
    // A URL may hold a password, also one that cannot be parsed.
    command += " " + shell_word(has_web_scheme(name)
                                    ? parse_url(name).value_or(Url{.origin = "URL"}).shown()
                                    : name);
  }
  return failure(Code::bad_usage, "diff compares two traces, and these are models", {},
                 "with the original first, run " + command);
}

}  // namespace

Status golden_command(const Options& options, Console& console) {
  const Recording job = TRY(recording_for(options, 256, console));
  const auto file = TRY(create_output(options.out));
  const auto engine = TRY(start_engine(job.model, {job.tokens.size()}, job.options, console));
  const Golden golden = TRY(record_golden(job.model, job.name, *engine, job.tokens));
  TRY(file->write(bytes_of(golden_bytes(golden))));
  TRY(file->commit());
  console.log(
      fmt::format("wrote {} logits at each of {} positions\n", golden.kept, golden.tokens.size()));
  return {};
}

Status trace_command(const Options& options, Console& console) {
  TRY(check_one_device(options.placement));
  const Recording job = TRY(recording_for(options, 32, console));
  PlacementRequest request = as_of_now(job.options.placement);
  if (request.batch && *request.batch < job.tokens.size()) {
    return failure(Code::bad_usage, "a trace takes all its tokens in one batch",
                   {{"tokens", job.tokens.size()}}, "leave out --batch, which changes no bit");
  }
  request.batch = job.tokens.size();
  const auto replay = TRY(Replay::load(job.model, request, job.tokens.size(), console.progress()));
  TRY(job.model.check_weights(console.findings()));
  console.set("placement", to_json(replay->placement()));
  const TraceMaker maker = TRY(own_maker(job.model, replay->placement()));
  const size_t count = TRY(write_trace(options.out, *replay, job.tokens, maker));
  console.set("activations", count);
  console.log(fmt::format("wrote {} activations of {} tokens\n", count, job.tokens.size()));
  return {};
}

Status diff_command(const Options& options, Console& console) {
  TRY(check_not_models(options.result_files));
  const Trace first = TRY(trace_at(options.result_files[0]));
  const Trace second = TRY(trace_at(options.result_files[1]));
  const TraceDifference found = TRY(diff_traces(first, second, options.tolerance));
  Json::Array compared;
  double worst = 0;
  for (const auto& [point, error] : found.compared) {
    compared.emplace_back(Json::Object{{"name", point.name()}, {"worst_error", error}});
    worst = std::max(worst, error);
  }
  console.set("tolerance", found.tolerance);
  console.set("compared", std::move(compared));
  if (first.tokens.size() != second.tokens.size() && !found.divergence) {
    console.findings().push_back(warning(
        Code::traces_differ, "one trace is longer, and only their common start was compared",
        {{"first_tokens", first.tokens.size()}, {"second_tokens", second.tokens.size()}},
        "give both the same --tokens"));
  }
  if (found.divergence) {
    const Finding finding = traces_differ(*found.divergence);
    console.set("first_difference", finding.evidence);
    console.treat_findings_as_output();
    return finding;
  }
  if (found.router_flip) {
    console.findings().push_back(note(
        Code::traces_differ,
        fmt::format("{} at some positions, as rounded weights may make it",
                    found.router_flip->point->point == TapPoint::attention
                        ? "an indexer seems to pick other keys"
                        : "a router seems to pick other experts"),
        {{"tensor", found.router_flip->point->name()}, {"position", found.router_flip->position}},
        "to rule out a fault there, trace other tokens too"));
  }
  if (!options.tolerance && found.tolerance >= 1) {  // Unrelated rows differ by 1.4.
    console.findings().push_back(
        warning(Code::traces_differ,
                "the weights are rounded so differently that most faults would not show",
                {{"tolerance", found.tolerance}},
                "trace the same file in both, or a conversion to Q8_0 or finer"));
  }
  if (found.compared.empty()) {
    console.could_not_judge();
    return failure(Code::traces_differ, "the traces have no activation in common", {},
                   "use the names of docs/traces.md");
  }
  return console.print(
      fmt::format("the traces agree in {} activations: worst error {:.2g}, tolerance {:.2g}{}\n",
                  found.compared.size(), worst, found.tolerance,
                  worst > found.tolerance ? ", passed only by the creep of rounding" : ""));
}

}  // namespace plumb
