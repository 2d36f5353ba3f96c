#include "runtime/devices/proof.h"

#include <fmt/core.h>

#include <algorithm>

#include "platform/process.h"

namespace plumb {
namespace {

// Without the user's budget, which is for the model.
Result<std::unique_ptr<Device>> open_for_trials(Site site, cpu::Isa isa) {
  site.budget_bytes.reset();
  return site.open({isa, 1, Precision::exact, most_trial_tokens});
}

std::string driver_of(const Site& site) { return site.gpu ? site.gpu->info().driver : "none"; }

Finding wrong_result(const Site& site, const OperationTrial& trial, std::string_view what,
                     uint64_t batch) {
  const std::string name = site.gpu ? site.gpu->info().name : "its kernels";
  return failure(Code::device_wrong_result,
                 fmt::format("{} ({}): {} {}", site.label, name, trial.name(), what),
                 {{"device", site.label},
                  {"device_name", name},
                  {"driver", driver_of(site)},
                  {"op", trial.operation},
                  {"variant", trial.variant},
                  {"batch", batch}});
}

TrialScope scope_for(const Model& model, const PassSettings& settings) {
  TrialScope scope{{}, {settings.cache_type}, {model.config.head_size}, {1}};
  if (settings.batch > 1) scope.batches = {1, 3, 70};
  for (const auto& [key, tensor] : model.tensors) {
    const bool is_matrix = key.part == Part::weight && tensor.rows > 1;
    if (is_matrix && std::ranges::count(scope.types, tensor.type) == 0) {
      scope.types.push_back(tensor.type);
    }
  }
  if (Experts experts = model.config.experts; experts.count != 0) {
    experts.count = std::min(experts.count, experts.used + 2);
    scope.mixtures = {experts};
  }
  return scope;
}

// What the exchanges send for one token and for a batch. More than this crosses in pieces anyway.
std::vector<CopySize> transfer_sizes(const ModelConfig& config, const PassSettings& settings) {
  constexpr uint64_t most_values = 5 << 18;
  std::vector<CopySize> sizes = {{1, config.d_model}, {1, config.d_ffn}, {1, config.vocabulary}};
  for (const uint64_t columns : {config.d_model, config.d_ffn}) {
    sizes.push_back({std::clamp<uint64_t>(most_values / columns, 1, settings.batch), columns});
  }
  return sizes;
}

Status check_pairs(std::span<const Site> others, const Site& site,
                   std::span<const CopySize> sizes) {
  for (const Site& other : others) {
    if (!other.gpu && !site.gpu) continue;
    TRY(check_copies(other, site, sizes));
    TRY(check_copies(site, other, sizes));
  }
  return {};
}

Status prove_site(Site& site, const DeviceRequest& request, const Model& model,
                  const PassSettings& settings, Findings& warnings) {
  if (!site.gpu) return {};
  TRY(choose_copy_path(site, request, transfer_sizes(model.config, settings), warnings));
  const TrialScope scope = scope_for(model, settings);
  const TrialBench bench(site, cpu::usable_isas().front());
  for (const OperationTrial& trial : operation_trials(scope)) {
    // A second logical device of one GPU runs the same code on the same hardware.
    const std::string key = fmt::format("{} {} {}", site.id(), trial.name(), scope.batches.back());
    if (request.open->passed_trials.contains(key)) continue;
    TRY(bench.judge(trial, scope.batches, warnings));
    request.open->passed_trials.insert(key);
  }
  return {};
}

}  // namespace

Result<double> TrialBench::judge(const OperationTrial& trial, std::span<const uint64_t> batches,
                                 Findings& warnings) const {
  TRY(check_interrupt());
  const auto tested = TRY(open_for_trials(site_, isa_));
  const std::vector<cpu::Isa> isas = cpu::usable_isas();
  const auto reference = TRY(open_for_trials({}, site_.gpu ? isas.front() : isas.back()));
  const Result<TrialOutcome> outcome = run_trial(trial, batches, *tested, *reference);
  if (!outcome.ok() && outcome.finding().code == Code::non_finite_activation) {
    return wrong_result(site_, trial, "gives NaN or infinity for sound inputs", 0);
  }
  TRY(outcome.status());
  if (!(outcome->error <= trial.tolerance)) {
    Finding wrong = wrong_result(
        site_, trial, fmt::format("is off by {:.2g} at batch {}", outcome->error, outcome->batch),
        outcome->batch);
    wrong.add_evidence("error", outcome->error);
    wrong.add_evidence("tolerance", trial.tolerance);
    return wrong;
  }
  if (const std::optional<uint64_t> batch = outcome->batch_with_other_bits) {
    Finding& unsteady = warnings.emplace_back(
        wrong_result(site_, trial, "is right, but its last bits depend on the batch", *batch));
    unsteady.severity = Severity::warning;
    unsteady.fix = "its results can be used, but not compared by their hashes; please report this";
  }
  return outcome->error;
}

Status check_copies(const Site& from, const Site& to, std::span<const CopySize> sizes) {
  const cpu::Isa isa = cpu::usable_isas().front();
  const auto source = TRY(open_for_trials(from, isa));
  const auto target = TRY(open_for_trials(to, isa));
  const Status status = try_copies(*source, *target, sizes);
  if (status.ok()) return {};
  Finding fault = status.finding();
  if (fault.evidence["driver"].is_null())
    fault.add_evidence("driver", driver_of(to.gpu ? to : from));
  if (from.label != to.label) {
    fault.message = fmt::format("from {} to {}: {}", from.label, to.label, fault.message);
    fault.add_evidence("pair", Json::Array{from.label, to.label});
  }
  return fault;
}

Status choose_copy_path(Site& site, const DeviceRequest& request, std::span<const CopySize> sizes,
                        Findings& warnings) {
  std::string key = site.label;
  for (const CopySize& size : sizes) key += fmt::format(" {}x{}", size.tokens, size.columns);
  auto& known = request.open->sound_paths;
  Findings faults;
  for (size_t i = 0; i < std::size(vulkan::copy_paths); ++i) {
    site.path = vulkan::copy_paths[i];
    if (i == 0 && known.contains(key)) break;
    if (site.path != request.path.value_or(site.path)) continue;
    const Status status = check_copies(site, site, sizes);
    if (!status.ok() && status.finding().code != Code::device_transfer_corrupt) return status;
    if (status.ok()) {
      known.emplace(key, site.path);
    } else {
      faults.push_back(status.finding());
    }
  }
  if (!known.contains(key)) {
    if (request.path) faults[0].fix = "leave out --copy-path, so that the other one is tried";
    return faults[0];
  }
  site.path = known.at(key);
  for (Finding& fault : faults) {
    fault.severity = Severity::warning;
    fault.message += fmt::format("; the {} path is sound, and is used", path_name(site.path));
    warnings.push_back(std::move(fault));
  }
  return {};
}

Result<Site> open_node_site(const DeviceRequest& request, Findings& warnings) {
  constexpr CopySize usual[] = {{1, 4096}, {64, 4096}};
  if (request.names.size() > 1) {
    return failure(Code::bad_usage, "a node of a cluster computes on one device",
                   {{"devices", request.names.size()}}, "start a worker for each of the others");
  }
  std::vector<Site> sites = TRY(open_sites(request, warnings));
  for (Site& site : sites) {
    const Status status = site.gpu ? choose_copy_path(site, request, usual, warnings) : Status();
    if (status.ok()) return site;
    if (!request.is_auto()) return status;
    warnings.push_back(left_out(status.finding(), site.label));
  }
  return Site();
}

Status prove_sites(std::vector<Site>& sites, const DeviceRequest& request, const Model& model,
                   const PassSettings& settings, Findings& warnings) {
  std::vector<Site> sound;
  for (Site& site : sites) {
    const Status status = prove_site(site, request, model, settings, warnings);
    if (status.ok()) {
      sound.push_back(site);
    } else if (request.is_auto() && check_interrupt().ok()) {
      warnings.push_back(left_out(status.finding(), site.label));
    } else {
      return status;
    }
  }
  sites = std::move(sound);
  const CopySize usual[] = {{1, model.config.d_model},
                            {std::min<uint64_t>(settings.batch, 16), model.config.d_ffn}};
  for (size_t later = 1; later < sites.size();) {
    const Status status = check_pairs(std::span(sites).first(later), sites[later], usual);
    if (status.ok()) {
      ++later;
      continue;
    }
    if (!request.is_auto()) return status;
    warnings.push_back(left_out(status.finding(), sites[later].label));
    sites.erase(sites.begin() + later);
  }
  return {};
}

}  // namespace plumb
