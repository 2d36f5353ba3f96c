#include "load/scanned_model.h"

#include <atomic>
#include <map>
#include <set>

#include "diagnose/decay_rates.h"
#include "diagnose/weight_scan.h"
#include "load/read_watch.h"

namespace plumb {
namespace {

// Large tensors that are never run, such as a vision tower, are not read just to be checked.
void drop_large_unused(std::vector<StoredTensor>& tensors, const Model& model) {
  constexpr uint64_t large_bytes = 1 << 20;
  // A matrix's scales differ from it in the last part of their names.
  const auto module_of = [](std::string_view name) { return name.substr(0, name.rfind('.')); };
  std::set<std::string_view> used;
  for (const auto& [key, tensor] : model.tensors) used.insert(module_of(tensor.name));
  std::erase_if(tensors, [&](const StoredTensor& tensor) {
    return tensor.bytes.size() > large_bytes && !used.contains(module_of(tensor.name));
  });
}

}  // namespace

Model scanned_model(InspectedModel inspected) {
  Model model = std::move(inspected.model.value());
  drop_large_unused(inspected.tensors, model);
  const bool big_endian = inspected.gguf != nullptr && inspected.gguf->big_endian;
  const auto scan = std::make_shared<WeightScan>(inspected.tensors, big_endian);

  std::map<SourcePtr, SourcePtr> scanning;
  for (const StoredTensor& tensor : inspected.tensors) {
    SourcePtr& own = scanning[tensor.source];
    if (!own) own = scan->scanning(tensor.source);
  }
  // A tensor that is computed from stored ones keeps its source, and the scan reads those itself.
  for (auto& [key, tensor] : model.tensors) {
    const auto found = scanning.find(tensor.source);
    if (found != scanning.end()) tensor.source = found->second;
  }

  // After the first load the settings are no longer needed, and their files may change.
  const auto was_loaded = std::make_shared<std::atomic<bool>>(false);
  model.check_weights = [scan, was_loaded, rates = decay_rates_of(inspected),
                         any_file = inspected.tensors.at(0).source](Findings& warnings) -> Status {
    if (!*was_loaded) TRY(check_watched_files(*any_file));
    *was_loaded = true;
    TRY(scan->finish(warnings));
    return check_decay_rates(rates);
  };
  return model;
}

void close_files(Model& model) { model = {model.architecture, model.config}; }

}  // namespace plumb
