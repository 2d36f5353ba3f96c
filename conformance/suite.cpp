#include "conformance/suite.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "conformance/accuracy.h"
#include "conformance/catalogue.h"
#include "conformance/embedded.h"
#include "conformance/same_bits.h"
#include "load/check.h"
#include "load/open_model.h"

namespace plumb {
namespace {

constexpr Precision precisions[] = {Precision::exact, Precision::fast};

Result<Golden> embedded_golden(std::string_view path) {
  const SourcePtr source = TRY(open_embedded(path));
  return read_golden(source);
}

void add_golden_cases(std::vector<Case>& cases, const std::string& prefix,
                      const std::shared_ptr<const Subject>& subject, Golden golden) {
  const auto shared = std::make_shared<const Golden>(std::move(golden));
  for (const Precision precision : precisions) {
    cases.push_back({fmt::format("{}{}/golden", prefix, precision_name(precision)),
                     [=] { return judge_against_golden(*subject, precision, *shared); }});
  }
}

std::string same_bits_prefix(const std::string& prefix, Precision precision) {
  return fmt::format("{}{}/same-bits/", prefix, precision_name(precision));
}

void add_same_bits_cases(std::vector<Case>& cases, const std::string& prefix,
                         const std::shared_ptr<const Subject>& subject,
                         const SameBitsOptions& options) {
  const std::string name = same_bits_prefix(prefix, options.precision);
  std::ranges::move(same_bits_cases(name, subject, options), std::back_inserter(cases));
}

Result<std::optional<Golden>> find_embedded_golden(const Model& model) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.path.starts_with("goldens/")) continue;
    Golden golden = TRY(embedded_golden(file.path));
    if (TRY(is_golden_of(golden, model))) return golden;
  }
  return std::nullopt;
}

// With GPUs, `request` is pinned to the first plan, so that no case measures the devices again.
Result<Placement> placement_of_cases(const Model& model, PlacementRequest& request, JobSize job,
                                     Findings& warnings) {
  request.use_every_node = true;
  // The planner would replicate the mixers of small models, and so leave their split untested.
  request.replication = request.replication.value_or(Replication::none);
  Findings on_speed;
  Placement placement =
      TRY(plan_placement(model, request, job, request.cluster ? on_speed : warnings));
  if (placement.layer_by_layer) return placement;
  if (!placement.any_gpu) {
    if (request.devices.is_auto()) request.devices.names = {};
    return placement;
  }
  const bool has_budgets = request.devices.memory.size() > 1;
  request.devices.names.clear();
  if (has_budgets) request.devices.memory.clear();
  for (const Backend& backend : placement.backends) {
    request.devices.names.push_back(backend.id());
    if (has_budgets) request.devices.memory.push_back(backend.budget_bytes.value_or(UINT64_MAX));
  }
  request.cpu_moe |= placement.cpu_moe;
  if (request.gpu_layers && request.cluster) return placement;  // It may leave a worker no share.
  request.gpu_layers.reset();
  request.tensor_split = placement.shares;
  request.split = placement.split;
  return placement;
}

}  // namespace

Result<Suite> embedded_suite(const PlacementRequest& asked) {
  PlacementRequest placement = asked;
  const SourcePtr listing = TRY(open_embedded("suite.json"));
  const Json suite = TRY(read_json(*listing));
  std::vector<Case> cases;
  std::optional<Placement> chosen;
  for (const auto& [name, entry] : suite["models"].members()) {
    const auto files = TRY(open_embedded_model(std::string(entry["model"].text().value_or(""))));
    Findings warnings;
    Model model = TRY(files->model(warnings));
    if (!warnings.empty()) return failure(Code::internal_error, warnings[0].message);
    if (!chosen) chosen = TRY(placement_of_cases(model, placement, {}, warnings));
    Golden golden = TRY(embedded_golden(entry["golden"].text().value_or("")));
    const PlacementRequest own = with_factors_of(golden, model.config, placement);
    const auto subject = std::make_shared<const Subject>(
        Subject{std::move(model), golden.tokens, own, chosen->any_gpu});
    add_golden_cases(cases, name + "/", subject, std::move(golden));
    for (const Precision precision : precisions) {
      const std::string hash(entry["hashes"][precision_name(precision)].text().value_or("none"));
      add_same_bits_cases(cases, name + "/", subject, {precision, hash});
    }
  }
  chosen.value().cpu_moe = chosen->any_gpu && placement.cpu_moe;  // For the mixtures among them.
  return Suite{std::move(cases), chosen.value()};
}

Result<Suite> model_suite(const ModelFiles& files, std::optional<Golden> golden,
                          const PlacementRequest& asked, Findings& warnings) {
  PlacementRequest placement = asked;
  // Enough to cross the tiles of every kernel, and few enough for a large model.
  constexpr uint64_t most_tokens = 40;
  constexpr uint64_t fewest_tokens = 8;  // More than a batch of 7; all that the scalar kernels get.
  Model model = TRY(checked_model(files, warnings));
  if (!placement.cluster) placement.layer_by_layer = LayerByLayer::if_too_large;
  const uint64_t count = std::min(most_tokens, placement.context.value_or(model.config.context));
  const Placement chosen =
      TRY(placement_of_cases(model, placement, {std::max(count, fewest_tokens)}, warnings));
  // Or a case that varies the placement could pass without having done so.
  if (!chosen.layer_by_layer) placement.layer_by_layer = LayerByLayer::never;
  TRY(model.check_weights(warnings));  // Damaged weights stop the run, rather than fail a case.
  if (!golden) golden = TRY(find_embedded_golden(model));
  Findings ignored;
  const auto tokenizer = open_tokenizer(files, ignored);
  std::vector<TokenId> tokens = passage_tokens(tokenizer.ok() ? tokenizer->get() : nullptr,
                                               model.config.vocabulary, 0, count);
  const auto subject = std::make_shared<const Subject>(
      Subject{std::move(model), std::move(tokens), placement, chosen.any_gpu});

  std::vector<Case> cases;
  if (golden) {
    add_golden_cases(cases, "", subject, std::move(*golden));
  } else {
    cases.push_back({"exact/golden", [] {
                       return Judgement{Verdict::skip, "no golden is known for these weights"};
                     }});
  }
  cases.push_back({"fast/against-exact", [=] { return judge_fast_against_exact(*subject); }});
  if (chosen.layer_by_layer) {
    cases.push_back({same_bits_prefix("", placement.precision) + "placements", [] {
                       return Judgement{Verdict::skip, "the model fits only layer by layer"};
                     }});
    return Suite{std::move(cases), chosen};
  }
  add_same_bits_cases(cases, "", subject, {placement.precision, std::nullopt, fewest_tokens});
  if (chosen.any_gpu) {
    const Precision other =
        placement.precision == Precision::fast ? Precision::exact : Precision::fast;
    cases.push_back(cpu_bits_case(same_bits_prefix("", other), subject, other));
  }
  return Suite{std::move(cases), chosen};
}

}  // namespace plumb
