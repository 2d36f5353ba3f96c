#include "model/formats/prediction_layers.h"

namespace plumb {
namespace {

Result<uint64_t> skip_in_checkpoint(const Settings& settings, TensorBinder& binder) {
  settings.skip({"num_nextn_predict_layers", "num_mtp_layers"});
  binder.discard_all("model.mtp.");
  const uint64_t layers = TRY(settings.count("num_hidden_layers", limits::layers));
  const auto prefix = [](uint64_t layer) { return layer_prefix(layer, Dialect::hugging_face); };
  for (uint64_t layer = layers; binder.has_prefix(prefix(layer) + "eh_proj."); ++layer)
    binder.discard_all(prefix(layer));
  return layers;
}

}  // namespace

Result<uint64_t> skip_prediction_layers(Settings& settings, TensorBinder& binder,
                                        Hyperparameters& keys) {
  if (settings.dialect() == Dialect::hugging_face) return skip_in_checkpoint(settings, binder);
  constexpr std::string_view key = "nextn_predict_layers";
  const uint64_t all = TRY(settings.count("block_count", limits::layers));
  uint64_t skipped = TRY(settings.count_or_zero(key, limits::layers));
  if (skipped >= all) return settings.bad(key, "leaves no layer for the model itself");
  const auto prefix = [](uint64_t layer) { return layer_prefix(layer, Dialect::gguf); };
  const bool has_last_layer = binder.has_prefix(prefix(all - 1));
  const bool has_more = binder.has_prefix(prefix(all));
  uint64_t found = 0;
  for (uint64_t layer = 0; layer < limits::layers; ++layer) {
    if (!binder.has_prefix(prefix(layer) + "nextn.")) continue;
    binder.discard_all(prefix(layer));
    ++found;
  }
  if (found != 0 && !binder.has_prefix("blk.")) {
    return failure(Code::missing_tensor, "the file has only a model's prediction layers",
                   settings.evidence(key), "give the model's main file");
  }
  // Otherwise it is `block_count` that is wrong, which binding shows.
  if (has_last_layer && !has_more && found != skipped && found < all) {
    Finding finding = settings.bad(key, "is not the number of prediction layers that there are");
    finding.add_evidence("implied_value", found);
    settings.note(finding);
    skipped = found;
  }
  keys.prediction_layers = skipped;
  settings.restate("block_count", all - skipped);
  return all - skipped;
}

}  // namespace plumb
