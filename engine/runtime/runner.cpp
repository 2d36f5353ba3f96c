#include "runtime/runner.h"

#include <future>
#include <system_error>

#include "platform/memory.h"
#include "runtime/layer_by_layer.h"
#include "runtime/shard.h"
#include "transport/in_process.h"

namespace plumb {
namespace {

class LocalRunner final : public Runner {
 public:
  Result<std::vector<PassRecord>> run(std::span<const Batch> batches,
                                      const LogitsSink& sink) override {
    std::vector<PassRecord> records;
    records.reserve(shards.size());
    std::vector<std::future<Result<PassRecord>>> others;
    TRY(start_others(batches, others));
    Status status;
    const auto keep = [&](Result<PassRecord> record) {
      if (record.ok()) {
        records.push_back(record.take());
      } else if (status.ok() || !status.finding().evidence["shard"].is_null()) {
        status = record.status();  // Losing a shard is the consequence; prefer the cause.
      }
    };
    keep(shards.front().run(batches, sink));
    for (auto& other : others) keep(other.get());
    TRY(status);
    return records;
  }

  // For the root's only shard, whose other stages are on workers.
  Result<std::vector<PassRecord>> begin(const Batch& batch) override {
    PassRecord record = TRY(shards.front().pass->begin(batch));
    return std::vector{std::move(record)};
  }
  Result<std::vector<PassRecord>> finish(const Batch& batch, const LogitsSink& sink) override {
    PassRecord record = TRY(shards.front().pass->finish(batch, sink));
    return std::vector{std::move(record)};
  }

  Result<std::vector<uint64_t>> peak_memory_by_node() override {
    return std::vector<uint64_t>{peak_memory()};
  }

  std::vector<Shard> shards;

 private:
  Status start_others(std::span<const Batch> batches,
                      std::vector<std::future<Result<PassRecord>>>& others) try {
    others.reserve(shards.size() - 1);
    for (const Shard& shard : std::span(shards).subspan(1)) {
      others.push_back(std::async(std::launch::async,
                                  [batches, &shard] { return shard.run(batches, nullptr); }));
    }
    return {};
  } catch (const std::system_error& error) {
    shards.front().group->abandon();
    return failure(Code::insufficient_memory, "the system refused to start a thread for each shard",
                   {{"shards", shards.size()}, {"reason", error.what()}}, "use fewer shards");
  } catch (...) {
    shards.front().group->abandon();
    throw;
  }
};

}  // namespace

Result<std::vector<PassRecord>> Runner::begin(const Batch& /*batch*/) {
  return failure(Code::internal_error, "a runner of one stage was asked to overlap batches");
}

Result<std::vector<PassRecord>> Runner::finish(const Batch& /*batch*/, const LogitsSink& /*sink*/) {
  return failure(Code::internal_error, "a batch was to finish that has not begun");
}

Result<std::unique_ptr<Runner>> load_shards(const Model& model,
                                            std::vector<std::unique_ptr<Group>> groups,
                                            const Layout& layout, const PassSettings& settings,
                                            const LocalDevices& devices, const Progress& progress) {
  auto runner = std::make_unique<LocalRunner>();
  for (size_t i = 0; i < groups.size(); ++i) {
    const Backend backend = devices.backends.empty() ? Backend() : devices.backends[i];
    runner->shards.push_back(
        TRY(Shard::load(model, std::move(groups[i]), layout, settings, devices.isa, devices.threads,
                        progress, backend, groups.size())));
  }
  return runner;
}

Result<LoadedModel> load_here(const Model& model, const Placement& placement,
                              const Progress& progress) {
  if (placement.layer_by_layer)
    return LoadedModel{placement, std::make_unique<LayerByLayerRunner>(model, placement, progress)};
  const Layout layout =
      lay_out(model.config, placement.split, placement.shares, placement.replication);
  const LocalDevices devices{placement.backends, placement.isa, placement.threads};
  LoadedModel loaded{placement};
  loaded.runner = TRY(load_shards(model, in_process_group(layout.shares.size()), layout,
                                  placement.settings(), devices, progress));
  return loaded;
}

}  // namespace plumb
