#include "model/formats/implied_sizes.h"

#include <fmt/core.h>

#include <algorithm>

namespace plumb {
namespace {

// An axis of the first tensor that has this name in its layer; 0 if there is none.
uint64_t axis_in_gguf(const TensorBinder& binder, uint64_t layers, std::string_view name,
                      size_t axis) {
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const StoredTensor* tensor =
        binder.find(layer_prefix(layer, Dialect::gguf) + std::string(name));
    if (tensor != nullptr) return axis < tensor->sizes.size() ? tensor->sizes[axis] : 0;
  }
  return 0;
}

// A key that is missing or no count is reported with the value that the tensors show, if they do.
Result<uint64_t> count_or_shown(const Settings& settings, std::string_view key, uint64_t shown) {
  Result<uint64_t> count = settings.count(key, limits::width);
  if (count.ok() || shown == 0 || shown > limits::width) return count;
  Finding finding = count.finding();
  finding.message += fmt::format("; the tensors call for {}", shown);
  finding.add_evidence("implied_value", shown);
  settings.note(finding);
  return shown;
}

}  // namespace

Status read_gguf_ssm_sizes(const Settings& settings, const TensorBinder& binder, SsmSizes& ssm) {
  const auto axis = [&](std::string_view name, size_t index) {
    return axis_in_gguf(binder, ssm.layers.size(), name, index);
  };
  ssm.value_heads = TRY(count_or_shown(settings, "ssm.time_step_rank", axis("ssm_dt.bias", 0)));
  const uint64_t value_width = axis("ssm_out.weight", 0);
  ssm.value_width = TRY(count_or_shown(settings, "ssm.inner_size", value_width));
  ssm.conv_kernel = TRY(count_or_shown(settings, "ssm.conv_kernel", axis("ssm_conv1d.weight", 0)));
  // The convolution's other channels are the queries and the keys.
  const uint64_t channels = axis("ssm_conv1d.weight", 1);
  const uint64_t key_width = (channels - std::min(channels, value_width)) / 2;
  const uint64_t key_heads = settings.get("ssm.group_count").count().value_or(0);
  ssm.key_size =
      TRY(count_or_shown(settings, "ssm.state_size",
                         key_heads != 0 ? key_width / key_heads : axis("ssm_norm.weight", 0)));
  ssm.key_heads = TRY(count_or_shown(settings, "ssm.group_count", key_width / ssm.key_size));
  return {};
}

void restate_sizes_shown(Settings& settings, const TensorBinder& binder, uint64_t layers) {
  const auto axis = [&](std::string_view name, size_t index) {
    return axis_in_gguf(binder, layers, name, index);
  };
  const uint64_t head_size = axis("attn_q_norm.weight", 0);
  const std::pair<std::string_view, uint64_t> sizes[] = {
      {"embedding_length", axis("attn_norm.weight", 0)},
      {"attention.head_count", head_size != 0 ? axis("attn_output.weight", 0) / head_size : 0},
      {"feed_forward_length", axis("ffn_down.weight", 0)},
      {"expert_count", axis("ffn_gate_inp.weight", 1)},
      {"expert_feed_forward_length", axis("ffn_down_exps.weight", 0)},
      {"expert_shared_feed_forward_length", axis("ffn_down_shexp.weight", 0)}};
  for (const auto& [key, shown] : sizes) {
    if (shown == 0) continue;
    // Without a key of their own, experts have the size of a dense layer.
    const bool is_as_dense = key.ends_with("_feed_forward_length") && settings.get(key).is_null() &&
                             settings.get("feed_forward_length").count() == shown;
    const Result<uint64_t> count = is_as_dense ? shown : count_or_shown(settings, key, shown);
    if (count.ok()) settings.restate(key, *count);
  }
}

}  // namespace plumb
