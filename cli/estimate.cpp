#include "cli/estimate.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "base/strings.h"
#include "cluster/start.h"

namespace plumb {
namespace {

Json bytes_or_null(std::optional<uint64_t> bytes) { return bytes ? Json(*bytes) : Json(); }

std::string estimate_row(std::string_view name, std::optional<uint64_t> bytes,
                         std::string_view remark) {
  return fmt::format("  {:9} {:>11}  {}\n", name, bytes ? format_byte_size(*bytes) : "unknown",
                     remark);
}

struct CacheEstimate {
  std::optional<uint64_t> bytes;
  std::string basis;  // Or why there is no figure.
};

CacheEstimate estimate_cache(const InspectedModel& inspected, const Placement& placement) {
  const Result<CacheOutline> outline = outline_cache(inspected);
  if (!outline.ok()) return {std::nullopt, outline.finding().message};
  const std::optional<uint64_t> bytes = estimate_cache_bytes(
      *outline, stored_as(placement.cache_type), placement.context, placement.batch);
  if (!bytes) return {std::nullopt, "the header's sizes are beyond any memory"};
  std::string basis =
      fmt::format("{} positions of {} in {} of {} layers", placement.context,
                  cache_type_name(placement.cache_type), outline->caches.size(), outline->layers);
  const auto sliding =
      std::ranges::count_if(outline->caches, [](const LayerCache& c) { return c.window != 0; });
  if (sliding != 0) basis += fmt::format("; a sliding window in {}", sliding);
  if (outline->is_latent) basis += "; compressed (MLA)";
  if (outline->ignores_window) basis += "; less if some slide, which the header does not say";
  return {bytes, basis};
}

}  // namespace

Status show_estimate(const InspectedModel& inspected, const PlacementRequest& request, JobSize job,
                     Console& console) {
  ModelConfig config;  // The defaults of a placement depend on nothing else.
  config.context = trained_context(inspected).value_or(limits::context);
  const Placement placement = TRY(settle_placement(config, request, job, console.findings()));
  const std::optional<uint64_t> weights = stored_weight_bytes(inspected);
  const CacheEstimate cache = estimate_cache(inspected, placement);
  const std::optional<uint64_t> total =
      weights && cache.bytes ? checked_add(*weights, *cache.bytes) : std::nullopt;
  // Devices and workers are not asked, since there is no plan to divide the model between them.
  const std::optional<uint64_t> budget =
      needs_planning(request) ? std::nullopt : this_node(request.memory_limit, 0).budget();
  const std::vector<std::string> left_out = {"working buffers", "recurrent states",
                                             "caches of indexers and encoders",
                                             "the engine itself"};
  console.set("estimate", Json::Object{{"weight_bytes", bytes_or_null(weights)},
                                       {"cache_bytes", bytes_or_null(cache.bytes)},
                                       {"memory_bytes", bytes_or_null(total)},
                                       {"budget_bytes", bytes_or_null(budget)},
                                       {"ctx", placement.context},
                                       {"cache_type", cache_type_name(placement.cache_type)},
                                       {"cache_basis", cache.basis},
                                       {"leaves_out", Json::list(left_out)}});
  std::string text =
      "Plumbline does not run this model. An estimate of its memory, from the header:\n";
  text += estimate_row("weights", weights, "as stored");
  text += estimate_row("KV cache", cache.bytes, printable(cache.basis));
  text += estimate_row("together", total, "for one sequence");
  if (budget) {
    const bool too_little = total.value_or(weights.value_or(0)) > *budget;
    text += estimate_row("budget", budget, too_little ? "here, which is too little" : "here");
  }
  return console.print(
      fmt::format("{}Left out: {}.\n", text, comma_list(left_out, std::identity())));
}

}  // namespace plumb
