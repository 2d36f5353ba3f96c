#include "fuzz/thread_cluster.h"

#include "compute/selftest/seeded.h"
#include "load/synth.h"

namespace plumb::fuzz {

ThreadCluster::ThreadCluster(size_t workers, const WorkerSettings& settings)
    : cluster(std::make_shared<Cluster>(
          Cluster{network.join("root"), addresses(workers), patient_timeout})) {
  threads_.reserve(workers);
  for (const WorkerAddress& worker : cluster->workers) {
    threads_.emplace_back([transport = network.join(worker.address), settings] {
      static_cast<void>(serve_roots(*transport, settings));
    });
  }
}

ThreadCluster::~ThreadCluster() {
  network.set_hook(nullptr);
  for (const WorkerAddress& worker : addresses(threads_.size())) network.unplug(worker.address);
  for (std::thread& thread : threads_) thread.join();
}

std::vector<WorkerAddress> ThreadCluster::addresses(size_t workers) {
  std::vector<WorkerAddress> all(workers);
  for (size_t i = 0; i < workers; ++i) all[i].name = all[i].address = static_cast<char>('a' + i);
  return all;
}

Model tiny_model(std::string_view architecture, TypeId type, uint64_t width) {
  NamedShape named{"", architecture, {width, 2 * width, 2, 4, 2, width / 4, 96, 256, 1e-5F}};
  if (architecture == "qwen3moe") named.keys.experts = {3, 2};
  if (architecture == "gemma3") {
    named.keys.window = {4, layer_pattern(named.keys.layers, 2), Rope()};
    named.tied = true;
  }
  if (architecture == "qwen35") named.keys.ssm = {2, 4, 8, 4, width / 4, 0, true, {true, false}};
  Model model = synthetic_model(named, 1);
  for (const TensorSpec& spec : tensor_specs(model.config)) {
    if (spec.kind != TensorKind::matrix || model.find(spec.key) == nullptr) continue;
    Tensor& tensor = model.tensors.at(spec.key);
    const std::vector<float> values = tensor.read_floats().take();
    tensor.type = &tensor_type(type);
    std::string bytes(tensor.bytes(), '\0');
    tensor.type->coding->encode(values, reinterpret_cast<std::byte*>(bytes.data()));
    tensor.source = memory_source(tensor.name, std::move(bytes));
    // So that messages have these too.
    if (architecture != "qwen35" || spec.key.role != Role::down) continue;
    tensor = with_seeded_scales(tensor, 32, 1);
    tensor.transform = seeded_transform(tensor.columns, 16);
  }
  return model;
}

}  // namespace plumb::fuzz
