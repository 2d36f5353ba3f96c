#include "conformance/record_golden.h"

#include <algorithm>
#include <numeric>

#include "base/json_text.h"
#include "base/random.h"
#include "base/version.h"
#include "transport/frame.h"

namespace plumb {
namespace {

constexpr size_t best_kept = 32;
constexpr size_t others_kept = 16;

void keep_position(std::span<const float> logits, uint64_t position, Golden& golden) {
  std::vector<TokenId> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const size_t best = std::min(best_kept, ids.size());
  std::ranges::partial_sort(ids, ids.begin() + static_cast<ptrdiff_t>(best), {},
                            [&](TokenId id) { return std::pair(-logits[id], id); });
  std::sort(ids.begin() + static_cast<ptrdiff_t>(best), ids.end());
  for (size_t i = 0; i < golden.kept; ++i) {
    if (i >= best) std::swap(ids[i], ids[i + random_bits(position, i) % (ids.size() - i)]);
    golden.ids.push_back(ids[i]);
    golden.logits.push_back(logits[ids[i]]);
  }
  golden.summaries.push_back(summarize(logits));
}

}  // namespace

Result<Golden> record_golden(const Model& model, std::string_view name, Engine& engine,
                             std::vector<TokenId> tokens) {
  const Placement& placement = engine.placement();
  Golden golden{to_json_text(Json::Object{{"model", name},
                                          {"plumbline", version()},
                                          {"build", build_name()},
                                          {"gpu", placement.any_gpu},
                                          {"context", placement.context},
                                          {"quantized", has_quantized_weights(model)},
                                          {"precision", precision_name(placement.precision)},
                                          {"cache_type", cache_type_name(placement.cache_type)}}),
                model.config.vocabulary, std::move(tokens),
                std::min<size_t>(best_kept + others_kept, model.config.vocabulary)};
  TRY(engine.evaluate_all(golden.tokens, 0, [&](uint64_t position, auto logits) -> Status {
    keep_position(logits, position, golden);
    return {};
  }));
  constexpr Role probed[] = {Role::embedding,        Role::query,       Role::value,
                             Role::attention_output, Role::delta_query, Role::down};
  for (const TensorSpec& spec : model.stored_specs()) {
    const Tensor* tensor = model.find(spec.key);
    if (tensor == nullptr || spec.key.layer != 0 || !spec.is_matrix() ||
        std::ranges::count(probed, spec.key.role) == 0) {
      continue;
    }
    golden.probes[spec.name(Dialect::gguf)] = TRY(tensor->read_floats({0, 1}));
  }
  return golden;
}

}  // namespace plumb
