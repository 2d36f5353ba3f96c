#include "model/formats/ssm_settings.h"

#include "model/formats/implied_sizes.h"

namespace plumb {

Status read_ssm_sizes(const Settings& settings, const TensorBinder& binder, SsmSizes& ssm) {
  if (settings.dialect() == Dialect::gguf) return read_gguf_ssm_sizes(settings, binder, ssm);
  ssm.key_heads = TRY(settings.count("linear_num_key_heads", limits::width));
  ssm.value_heads = TRY(settings.count("linear_num_value_heads", limits::width));
  ssm.key_size = TRY(settings.count("linear_key_head_dim", limits::width));
  ssm.value_size = TRY(settings.count("linear_value_head_dim", limits::state_size));
  ssm.conv_kernel = TRY(settings.count("linear_conv_kernel_dim", limits::width));
  return {};
}

Status read_mamba_sizes(const Settings& settings, const TensorBinder& binder, SsmSizes& ssm) {
  TRY(read_ssm_sizes(settings, binder, ssm));
  if (settings.dialect() == Dialect::gguf) {
    ssm.conv_bias = binder.has_in_a_layer("ssm_conv1d.bias", ssm.layers.size(), Dialect::gguf);
    return {};
  }
  ssm.conv_bias = TRY(settings.flag("mamba_conv_bias", true));
  // Infinity is no number to our reader of JSON.
  const Json limit = settings.get("time_step_limit");
  const auto& bounds = limit.items();
  if (bounds.size() == 2 && (bounds[0].number() > 0 || bounds[1].number().value_or(1e30) < 1e30))
    return settings.unsupported("time_step_limit", "a limit on Mamba's time step");
  return {};
}

void write_ssm_sizes(const SsmSizes& ssm, const SettingsWriter& set) {
  set("ssm.group_count", ssm.key_heads);
  set("ssm.time_step_rank", ssm.value_heads);
  set("ssm.state_size", ssm.key_size);
  set("ssm.inner_size", ssm.width());
  set("ssm.conv_kernel", ssm.conv_kernel);
}

}  // namespace plumb
