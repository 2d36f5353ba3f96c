#include "runtime/shard.h"

#include <algorithm>

namespace plumb {

Result<Shard> Shard::load(const Model& model, std::unique_ptr<Group> group, const Layout& layout,
                          const PassSettings& settings, cpu::Isa isa, uint64_t threads,
                          const Progress& progress, const Backend& backend, size_t neighbours) {
  if (settings.only_cpus && backend.gpu)
    return failure(Code::internal_error, "a job for CPUs was given to a GPU");
  Shard shard{std::move(group)};
  shard.device = TRY(backend.open({isa, threads, settings.precision, settings.batch}));
  if (settings.cpu_moe && backend.gpu) {
    // The shards of the rows split run their experts at the same time, and stages do so in turn.
    cpu::DeviceOptions options{isa, threads, settings.precision, settings.batch};
    if (layout.split == Split::rows) options.threads = std::max<size_t>(1, threads / neighbours);
    shard.expert_device = TRY(cpu::open_device(options));
  }
  shard.pass = TRY(ForwardPass::create(model, *shard.device, shard.expert_device.get(),
                                       *shard.group, layout, settings, progress));
  return shard;
}

Result<PassRecord> Shard::run(std::span<const Batch> batches, const LogitsSink& sink) const {
  try {
    Result<PassRecord> record = pass->run(batches, sink);
    if (!record.ok()) group->abandon();
    return record;
  } catch (...) {
    group->abandon();
    throw;
  }
}

}  // namespace plumb
