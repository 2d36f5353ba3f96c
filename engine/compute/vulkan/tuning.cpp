// The part of the Context that times the tilings on its own device, and keeps the winners on disk.
#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "base/version.h"
#include "compute/cpu/cpu_device.h"
#include "compute/selftest/seeded.h"
#include "compute/vulkan/context.h"
#include "compute/vulkan/sealed_files.h"
#include "platform/process.h"

namespace plumb::vulkan {
namespace {

constexpr std::string_view tilings_folder = "tilings-v1";
constexpr double seconds_for_a_workload = 3;  // No further candidate is started after this.
constexpr double seconds_for_a_tiling = 0.04;
constexpr uint64_t checked_rows = 160;

// Only a device that is this quick with the small matrix gets one of a large model's size.
constexpr double seconds_for_small = 0.001;
constexpr uint64_t small_size = 1024;
constexpr uint64_t large_size = 4096;

// Products by a square matrix of `size`.
class TimedProducts {
 public:
  TimedProducts(Workload workload, uint64_t size)
      : size_(size),
        tokens_(workload.has_many_tokens ? size / 16 : 1),
        repeats_(workload.has_many_tokens ? 1 : size / 256),
        weights_(seeded_tensor(tensor_type(types[static_cast<size_t>(workload.form)]), size_, size_,
                               1, 0.02)) {}

  // Leaves the first rows' results in `results`. Returns the least time that it took.
  Result<double> run(Device& device, bool is_timed, std::vector<float>& results) const {
    const auto matrix =
        TRY(device.load_matrix(weights_, nullptr, {0, is_timed ? size_ : checked_rows}));
    const auto x = TRY(seeded_buffer(device, tokens_, size_, 2));
    const auto out = TRY(device.make_buffer(tokens_, size_));
    const Projection projection[] = {{*out, *matrix}};
    const auto time = [&]() -> Result<double> {
      const double began = monotonic_seconds();
      for (uint64_t i = 0; i < repeats_; ++i) device.project(projection, {*x, {0, tokens_}});
      TRY(device.finish());
      return monotonic_seconds() - began;
    };
    double least = TRY(time());  // This one also compiles.
    // Long enough for a GPU to raise its clock.
    for (double spent = 0; is_timed && spent < seconds_for_a_tiling;) {
      const double seconds = TRY(time());
      least = std::min(least, seconds);
      spent += seconds;
    }
    results.resize(tokens_ * checked_rows);
    TRY(device.read(*out, {0, tokens_}, {0, checked_rows}, results));
    return least;
  }

 private:
  static constexpr TypeId types[] = {TypeId::f16, TypeId::q4_0, TypeId::q4_k};  // By InputForm.

  uint64_t size_;
  uint64_t tokens_;
  uint64_t repeats_;
  Tensor weights_;
};

std::optional<uint64_t> forced_tiling() {
  return parse_count(environment_variable("PLUMB_VULKAN_TILING").value_or(""));
}

}  // namespace

std::string Context::tilings_key() const { return std::string(version()) + " " + forms_->text(); }

// A file that is damaged or outdated names no candidate, and so means another tuning.
void Context::load_tilings() {
  Json saved;
  if (const std::optional<std::string> path = cache_path(tilings_folder)) {
    const Result<Json> parsed = parse_json(sealed_content(*path), *path);
    if (parsed.ok()) saved = (*parsed)[tilings_key()];
  }
  for (const Workload workload : all_workloads()) {
    const std::vector<Tiling> candidates = candidate_tilings(workload, gpu, *forms_);
    auto chosen = std::ranges::find(candidates, saved[workload.name()].text(), &Tiling::name);
    if (const auto forced = forced_tiling())
      chosen = candidates.begin() + *forced % candidates.size();
    tilings_.try_emplace(workload, candidates.front());
    if (chosen != candidates.end() && tuned_.insert(workload).second) tilings_[workload] = *chosen;
  }
}

Json Context::tuned_tilings() const {
  const std::lock_guard lock(setup_mutex_);
  Json::Object names;
  for (const Workload workload : tuned_)
    names.emplace_back(workload.name(), tilings_.at(workload).name());
  return names;
}

Result<Tiling> Context::fastest_tiling(Workload workload, GpuOptions options, Tilings tilings,
                                       Findings& warnings) {
  const double deadline = monotonic_seconds() + seconds_for_a_workload;
  options.batch = large_size / 16;
  options.precision = Precision::fast;
  options.budget_bytes = UINT64_MAX;
  std::vector<float> expected;
  TimedProducts products(workload, small_size);
  const Result<double> small = products.run(*TRY(new_device(options, tilings)), true, expected);
  if (small.ok() && *small < seconds_for_small) products = {workload, large_size};
  const auto reference = TRY(cpu::open_device(
      {cpu::usable_isas().front(), options.threads, options.precision, options.batch}));
  TRY(products.run(*reference, false, expected));

  Tiling best = tilings.at(workload);
  double least_seconds = INFINITY;
  for (const Tiling& tiling : candidate_tilings(workload, gpu, *forms_)) {
    TRY(check_interrupt());
    tilings[workload] = tiling;
    const auto tried = TRY(new_device(options, tilings));
    std::vector<float> found;
    const Result<double> seconds = products.run(*tried, true, found);
    if (!seconds.ok() && seconds.finding().code != Code::device_unavailable &&
        seconds.finding().code != Code::non_finite_activation) {
      return seconds.status();
    }
    if (!seconds.ok() || found != expected) {
      warnings.push_back(
          fault(Code::device_wrong_result,
                fmt::format("the tiling {} for {} {}, and is not used", tiling.name(),
                            workload.name(), seconds.ok() ? "gives other bits" : "fails"),
                {{"op", "product"}, {"tiling", tiling.name()}, {"arithmetic", arithmetic()}}));
      warnings.back().severity = Severity::warning;
    } else if (*seconds < least_seconds) {
      best = tiling;
      least_seconds = *seconds;
    }
    if (monotonic_seconds() > deadline) break;
  }
  return best;
}

Status Context::tune(std::span<const TensorType* const> types, const GpuOptions& options,
                     Findings& warnings) {
  TRY(probe(options));
  std::set<Workload> workloads;
  for (const TensorType* type : types) {
    const InputForm form = input_form_of(*type, options.precision);
    workloads.insert({{form, false}, {form, options.batch > few_tokens}});
  }
  {
    const std::lock_guard lock(setup_mutex_);
    load_tilings();  // Another logical device or process may have timed some meanwhile.
    std::erase_if(workloads, [&](Workload workload) { return tuned_.contains(workload); });
    for (const Workload workload : workloads) {
      tilings_[workload] = TRY(fastest_tiling(workload, options, tilings_, warnings));
      tuned_.insert(workload);
    }
  }
  const std::optional<std::string> path = cache_path(tilings_folder);
  if (path && !workloads.empty())
    write_sealed(*path, to_json_text(Json::Object{{tilings_key(), tuned_tilings()}}));
  return {};
}

}  // namespace plumb::vulkan
