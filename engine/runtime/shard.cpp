#include "runtime/shard.h"

namespace plumb {

Result<Shard> Shard::load(const Model& model, std::unique_ptr<Group> group, const Layout& layout,
                          const PassSettings& settings, cpu::Isa isa, uint64_t threads,
                          const Progress& progress, const Backend& backend) {
  Shard shard{std::move(group)};
  shard.device = TRY(backend.open({isa, threads, settings.precision, settings.batch}));
  shard.pass =
      TRY(ForwardPass::create(model, *shard.device, *shard.group, layout, settings, progress));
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
