#include "model/blocks/feed_forward.h"

#include <algorithm>

namespace plumb {
namespace {

void declare_routed_experts(const MoeConfig& mixture, BlockSpec& block) {
  const uint64_t width = mixture.d_latent != 0 ? mixture.d_latent : block.d_model;
  BlockSpec expert{block.layer, width};
  const auto widening = [&](Role role, BlockSpec::Names names) {
    expert.matrix(role, names, width, mixture.d_ffn, RowSplit::wide_blocks(mixture.d_ffn));
    if (mixture.biases) expert.bias(true);
  };
  if (is_gated(mixture.activation))
    widening(Role::expert_gate, {"ffn_gate.{}.weight", "mlp.experts.{}.gate_proj.weight"});
  widening(Role::expert_up, {"ffn_up.{}.weight", "mlp.experts.{}.up_proj.weight"});
  expert.to_residual(Role::expert_down, {"ffn_down.{}.weight", "mlp.experts.{}.down_proj.weight"},
                     mixture.d_ffn);
  if (mixture.biases) expert.bias(true);
  for (TensorSpec& spec : expert.tensors)
    spec.use =
        static_cast<double>(mixture.experts.used) / static_cast<double>(mixture.experts.count);
  block.experts = mixture.experts;
  block.expert_tensors = std::move(expert.tensors);
}

void declare_shared_expert(const MoeConfig& mixture, BlockSpec& block) {
  const uint64_t d_model = block.d_model;
  const uint64_t d_ffn = mixture.d_shared;
  const RowSplit split = RowSplit::wide_blocks(d_ffn);
  if (is_gated(mixture.activation)) {
    block.matrix(Role::shared_gate,
                 {"ffn_gate_shexp.weight", "mlp.shared_experts.gate_proj.weight"}, d_model, d_ffn,
                 split);
  }
  block.matrix(Role::shared_up, {"ffn_up_shexp.weight", "mlp.shared_experts.up_proj.weight"},
               d_model, d_ffn, split);
  block.to_residual(Role::shared_down,
                    {"ffn_down_shexp.weight", "mlp.shared_experts.down_proj.weight"}, d_ffn);
  if (mixture.shared_gate) {
    block.whole(TensorKind::router, Role::shared_router,
                {"ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight"}, d_model, 1);
  }
  block.gathered.push_back({d_ffn});
}

void declare_latent(uint64_t d_latent, BlockSpec& block) {
  block.matrix(Role::latent_down, {"ffn_latent_down.weight", "mlp.fc1_latent_proj.weight"},
               block.d_model, d_latent, RowSplit::blocks(d_latent));
  block.to_residual(Role::latent_up, {"ffn_latent_up.weight", "mlp.fc2_latent_proj.weight"},
                    d_latent);
  block.gathered.insert(block.gathered.end(), 2, {d_latent});
}

void declare_separate_norms(uint64_t experts, BlockSpec& block) {
  const uint64_t d_model = block.d_model;
  block.norm(Role::router_norm, {"ffn_gate_inp.scale", "router.scale"}, d_model);
  block.norm(Role::expert_norm, {"pre_ffw_norm_2.weight", "pre_feedforward_layernorm_2.weight"},
             d_model);
  block.norm(Role::expert_scales, {"ffn_down_exps.scale", "router.per_expert_scale"}, experts);
  block.norm(Role::post_shared_norm,
             {"post_ffw_norm_1.weight", "post_feedforward_layernorm_1.weight"}, d_model);
  block.norm(Role::post_routed_norm,
             {"post_ffw_norm_2.weight", "post_feedforward_layernorm_2.weight"}, d_model);
  block.gathered.push_back({d_model});
}

}  // namespace

void DenseConfig::declare(BlockSpec& block) const {
  const auto widening = [&](Role role, BlockSpec::Names names) {
    block.matrix(role, names, block.d_model, d_ffn, RowSplit::wide_blocks(d_ffn));
    block.bias();
  };
  if (is_gated(activation)) widening(Role::gate, {"ffn_gate.weight", "mlp.gate_proj.weight"});
  widening(Role::up, {"ffn_up.weight", "mlp.up_proj.weight"});
  block.to_residual(Role::down, {"ffn_down.weight", "mlp.down_proj.weight"}, d_ffn);
  block.bias();
  block.scratch = block.gathered = {{d_ffn}};
}

Status MoeConfig::check(std::string_view file) const {
  const Evidence evidence = {
      {"file", file}, {"experts", experts.count}, {"used_experts", experts.used}};
  if (experts.used == 0 || experts.used > experts.count) {
    return failure(Code::bad_metadata, "the experts per token are not from 1 to the expert count",
                   evidence);
  }
  if (experts.count % routing.groups != 0 || routing.used_groups > routing.groups ||
      experts.used > experts.count / routing.groups * routing.used_groups) {
    Finding finding = failure(Code::bad_metadata,
                              "the groups of experts do not fit the experts' counts", evidence);
    finding.add_evidence("groups", routing.groups);
    finding.add_evidence("used_groups", routing.used_groups);
    return finding;
  }
  if (std::max(experts.used * d_ffn, d_shared) > limits::width) {
    return failure(Code::limit_exceeded, "a token's experts together are wider than the limit",
                   evidence);
  }
  return {};
}

void MoeConfig::declare(BlockSpec& block) const {
  declare_routed_experts(*this, block);
  block.whole(TensorKind::router, Role::router, {"ffn_gate_inp.weight", "mlp.gate.weight"},
              block.d_model, experts.count);
  if (biases) block.bias(true);
  if (choice_bias) {
    block.whole(TensorKind::per_head, Role::choice_bias,
                {"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"}, 1, experts.count);
  }
  if (hashed_tokens != 0) {
    block
        .whole(TensorKind::ids, Role::expert_ids, {"ffn_gate_tid2eid.weight", "mlp.gate.tid2eid"},
               experts.used, hashed_tokens)
        .use = 0;
  }
  block.gathered = {{d_ffn, experts.used}};
  block.scratch = {{d_ffn, experts.used, true},
                   {d_shared},
                   {shared_gate ? 1U : 0U},
                   {d_latent, 1, true},
                   {separate_norms ? block.d_model : 0},
                   {hashed_tokens != 0 ? experts.count : 0, 1, true}};
  if (d_shared != 0) declare_shared_expert(*this, block);
  if (d_latent != 0) declare_latent(d_latent, block);
  if (separate_norms) declare_separate_norms(experts.count, block);
}

}  // namespace plumb
