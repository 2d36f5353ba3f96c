#include "cluster/speed_probe.h"

#include <algorithm>

#include "compute/cpu/cpu_device.h"
#include "platform/process.h"

namespace plumb {
namespace {

class ZeroWeights final : public ByteSource {
 public:
  std::string name() const override { return "zeros"; }
  uint64_t size() const override { return UINT64_MAX; }
  Status read_at(uint64_t /*offset*/, std::span<std::byte> out) const override {
    std::ranges::fill(out, std::byte{});
    return {};
  }
};

}  // namespace

ProbeOrder SpeedProbe::order_for(const Problem& problem, uint64_t threads, std::string isa) {
  const double bytes = problem.profile.bytes_read(Share::whole(problem.config()));
  const auto stretches = static_cast<double>(
      problem.profile.gathers().count * std::max<size_t>(1, problem.cluster_profile.nodes.size()));
  return {threads,
          std::move(isa),
          problem.settings.precision,
          problem.profile.usual_type().id,
          problem.config().d_model,
          problem.profile.needs().widest_input.columns,
          static_cast<uint64_t>(std::min(bytes, 0x1p60)),
          static_cast<uint64_t>(std::min(bytes / stretches, 0x1p60))};
}

Result<SpeedProbe> SpeedProbe::create(const ProbeOrder& order, const NodeFacts& node,
                                      Backend backend) {
  constexpr uint64_t beyond_caches = 128 << 20;
  constexpr uint64_t most_matrices = 4096;
  constexpr uint64_t most_columns = 16384;  // Whole blocks of any type.
  const uint64_t budget = node.budget().value_or(UINT64_MAX);
  const uint64_t room = (budget - std::min(budget, node.resident_bytes)) / 8;
  const bool in_software = backend.gpu && backend.gpu->info().kind == vulkan::GpuKind::software;
  const bool in_hardware = backend.gpu && !in_software;
  const uint64_t bytes = std::min({order.bytes, in_software ? 4 << 20 : beyond_caches, room});

  SpeedProbe probe;
  probe.stretch_bytes_ = order.stretch_bytes;
  Tensor& each = probe.each_;
  each = {"", find_tensor_type(order.type), std::min(order.columns, most_columns), 0,
          std::make_shared<ZeroWeights>()};
  // On a CPU, smaller ones would mostly time how threads meet and begin to stream.
  const uint64_t matrix_bytes =
      in_hardware ? 16 << 20 : order.threads * (in_software ? 512 << 10 : 2 << 20);
  const uint64_t rows = std::min(bytes, matrix_bytes) / each.row_bytes();
  each.rows = std::min(order.rows, round_up(rows + 1, cpu::panel_rows));
  probe.prompt_tokens_ = std::clamp<uint64_t>(room / (8 * (each.columns + each.rows)), 1, 64);
  const cpu::Isa isa = TRY(cpu::choose_isa(order.isa));
  backend.budget_bytes.reset();
  probe.at_once_ = in_hardware ? 32 : 1;
  probe.device_ = TRY(backend.open({isa, order.threads, order.precision, probe.prompt_tokens_}));
  probe.in_ = TRY(probe.device_->make_buffer(probe.prompt_tokens_, each.columns));
  probe.out_ = TRY(probe.device_->make_buffer(probe.prompt_tokens_, each.rows));
  const uint64_t packed_bytes = round_up(each.rows, cpu::panel_rows) * each.row_bytes();
  for (uint64_t n = std::clamp<uint64_t>(bytes / packed_bytes, 1, most_matrices); n > 0; --n) {
    probe.matrices_.push_back(TRY(probe.device_->load_matrix(each, nullptr, {0, each.rows})));
  }
  // Wakes the threads, touches the buffers, and compiles the shaders.
  for (const uint64_t tokens : {uint64_t{1}, probe.prompt_tokens_})
    probe.matrices_per_second(tokens, 0);
  TRY(probe.device_->finish());
  return probe;
}

NodeSpeed SpeedProbe::measure() {
  // A small model gets a shorter measurement.
  const auto bytes = static_cast<double>(each_.bytes());
  const double seconds = std::clamp(bytes * static_cast<double>(matrices_.size()) / 5e8, 1e-3, 0.1);
  matrices_per_second(prompt_tokens_, 0);  // Wakes the threads.
  const auto products = static_cast<double>(prompt_tokens_ * each_.rows * each_.columns);
  // The best measurement is kept, and it times only matrices; real tokens take a tenth longer.
  constexpr double in_practice = 1.1;
  return {bytes * matrices_per_second(1, seconds) / in_practice,
          products * matrices_per_second(prompt_tokens_, seconds)};
}

// Computes for as long as a real pass does between exchanges, since idle links are slower to wake.
void SpeedProbe::simulate_compute() {
  constexpr double usual_bytes_per_second = 2e10;
  matrices_per_second(1,
                      std::min(3e-4, static_cast<double>(stretch_bytes_) / usual_bytes_per_second));
}

double SpeedProbe::matrices_per_second(uint64_t tokens, double seconds) {
  const double start = monotonic_seconds();
  double elapsed = 0;
  double count = 0;
  do {
    for (size_t i = 0; i < at_once_; ++i, ++count) {
      const Projection projection[] = {{*out_, *matrices_[next_++ % matrices_.size()]}};
      device_->project(projection, {*in_, {0, tokens}});
    }
    static_cast<void>(device_->finish());  // A device that has failed says so again when it loads.
    elapsed = monotonic_seconds() - start;
  } while (elapsed < seconds);
  return count / std::max(elapsed, 1e-9);
}

Result<NodeProbe> NodeProbe::create(const ProbeOrder& order, std::span<const NodeFacts> facts,
                                    std::span<const Backend> backends) {
  NodeProbe all;
  const auto add = [&](const NodeFacts& node, const Backend& backend) -> Status {
    all.ids_.push_back(backend.id());
    if (all.probes_.contains(backend.id())) return {};
    SpeedProbe probe = TRY(SpeedProbe::create(order, node, backend));
    all.probes_.emplace(backend.id(), std::move(probe));
    return {};
  };
  for (size_t i = 0; i < backends.size(); ++i) TRY(add(facts[i], backends[i]));
  if (order.with_host) TRY(add(facts.front().on_its_host(), {}));
  return all;
}

std::vector<NodeSpeed> NodeProbe::measure() {
  std::map<std::string, NodeSpeed> by_id;
  for (auto& [id, probe] : probes_) by_id[id] = probe.measure();
  std::vector<NodeSpeed> speeds;
  speeds.reserve(ids_.size());
  for (const std::string& id : ids_) speeds.push_back(by_id[id]);
  return speeds;
}

}  // namespace plumb
