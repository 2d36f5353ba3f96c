// The part of the Context that times the tilings on its own device, and keeps the winners on disk.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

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

constexpr double seconds_for_a_workload = 3;  // No further candidate is started after this.
constexpr double seconds_for_a_tiling = 0.04;
constexpr uint64_t checked_rows = 160;

// Only a device that is this quick with the small matrix gets one of a large model's size.
constexpr double seconds_for_small = 0.0005;
constexpr uint64_t small_size = 1024;
constexpr uint64_t large_size = 4096;

// Products by square matrices of `size`. Generation reads weights from memory, so for one token
// large ones come in more copies than most GPUs' caches hold.
class TimedProducts {
 public:
  TimedProducts(Workload workload, uint64_t size)
      : tokens_(workload.has_many_tokens ? size / 16 : 1),
        weights_(seeded_tensor(tensor_type(types[static_cast<size_t>(workload.form)]), size, size,
                               1, 0.02)),
        copies_(tokens_ == 1 && size == large_size
                    ? divide_up(72 << 20, size * weights_.row_bytes())
                    : 1) {}

  // Leaves the first rows' results in `results`. Returns the least time that it took.
  Result<double> run(Device& device, bool is_timed, std::vector<float>& results) const {
    const uint64_t size = weights_.columns;
    std::vector<std::unique_ptr<Matrix>> matrices(is_timed ? copies_ : 1);
    for (auto& matrix : matrices)
      matrix = TRY(device.load_matrix(weights_, nullptr, {0, is_timed ? size : checked_rows}));
    const auto x = TRY(seeded_buffer(device, tokens_, size, 2));
    const auto out = TRY(device.make_buffer(tokens_, size));
    const auto time = [&]() -> Result<double> {
      const double began = monotonic_seconds();
      for (const auto& matrix : matrices) {
        const Projection projection[] = {{*out, *matrix}};
        device.project(projection, {*x, {0, tokens_}});
      }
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

  uint64_t tokens_;
  Tensor weights_;
  uint64_t copies_;
};

std::optional<uint64_t> forced_tiling() {
  return parse_count(environment_variable("PLUMB_VULKAN_TILING").value_or(""));
}

}  // namespace

std::optional<std::string> Context::tilings_path() const {
  return cache_path("tilings-v1", std::string(version()) + forms_->text());
}

// A file that is damaged or outdated names no candidate, and so means another tuning.
void Context::load_tilings() {
  Json saved;
  if (const std::optional<std::string> path = tilings_path()) {
    const Result<Json> parsed = parse_json(sealed_content(*path), *path);
    if (parsed.ok()) saved = *parsed;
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

void Context::save_tilings() const {
  if (const std::optional<std::string> path = tilings_path())
    write_sealed(*path, to_json_text(tuned_tilings()));
}

Json Context::tuned_tilings() const {
  const std::lock_guard lock(setup_mutex_);
  Json::Object names;
  for (const Workload workload : tuned_)
    names.emplace_back(workload.name(), tilings_.at(workload).name());
  return names;
}

// A search that the deadline cuts short is not kept. The next one gets further, since its pipelines
// are then cached.
Status Context::time_tilings(Workload workload, GpuOptions options, double seconds_allowed,
                             Findings& warnings) {
  options.batch = large_size / 16;
  options.precision = Precision::fast;
  options.budget_bytes = UINT64_MAX;  // That is for the model, which is not loaded yet.
  Tilings tilings = tilings_;
  std::vector<float> expected;
  TimedProducts products(workload, small_size);
  const Result<double> small = products.run(*TRY(new_device(options, tilings)), true, expected);
  if (small.ok() && *small < seconds_for_small) products = {workload, large_size};
  const auto reference = TRY(cpu::open_device(
      {cpu::usable_isas().front(), options.threads, options.precision, options.batch}));
  TRY(products.run(*reference, false, expected));

  const double deadline = monotonic_seconds() + seconds_allowed;
  std::optional<double> least_seconds;
  for (const Tiling& tiling : candidate_tilings(workload, gpu, *forms_)) {
    if (least_seconds && monotonic_seconds() > deadline) return {};
    tilings[workload] = tiling;
    std::vector<float> found;
    const Result<double> seconds = products.run(*TRY(new_device(options, tilings)), true, found);
    const Code code = seconds.ok() ? Code::device_wrong_result : seconds.finding().code;
    if (code == Code::insufficient_memory) return {};
    if (code == Code::device_lost || code == Code::device_transfer_corrupt) return seconds.status();
    TRY(check_interrupt());
    if (!seconds.ok() || found != expected) {
      warnings.push_back(
          fault(Code::device_wrong_result,
                fmt::format("the tiling {} for {} {}, so others are tried", tiling.name(),
                            workload.name(), seconds.ok() ? "gives other bits" : "fails"),
                {{"op", "product"}, {"tiling", tiling.name()}, {"arithmetic", arithmetic()}}));
      warnings.back().severity = Severity::warning;
    } else if (*seconds < least_seconds.value_or(INFINITY)) {
      tilings_[workload] = tiling;
      least_seconds = *seconds;
    }
  }
  if (least_seconds) tuned_.insert(workload);  // Otherwise the self-test names the product.
  return {};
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
    for (const Workload workload : workloads)
      TRY(time_tilings(workload, options, seconds_for_a_workload, warnings));
  }
  if (!workloads.empty()) save_tilings();
  return {};
}

Status Context::tune_all_again(const GpuOptions& options, Findings& warnings) {
  TRY(probe(options));
  for (const Workload workload : all_workloads()) {
    const std::lock_guard lock(setup_mutex_);
    TRY(time_tilings(workload, options, INFINITY, warnings));
  }
  save_tilings();
  return {};
}

}  // namespace plumb::vulkan
