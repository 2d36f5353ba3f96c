#include "model/blocks/feed_forward.h"

namespace plumb {
namespace {

void declare_shared_expert(uint64_t d_ffn, BlockSpec& block) {
  const uint64_t d_model = block.d_model;
  const RowSplit split = RowSplit::wide_blocks(d_ffn);
  block.matrix(Role::shared_gate, {"ffn_gate_shexp.weight", "mlp.shared_expert.gate_proj.weight"},
               d_model, d_ffn, split);
  block.matrix(Role::shared_up, {"ffn_up_shexp.weight", "mlp.shared_expert.up_proj.weight"},
               d_model, d_ffn, split);
  block.to_residual(Role::shared_down,
                    {"ffn_down_shexp.weight", "mlp.shared_expert.down_proj.weight"}, d_ffn);
  block.whole(TensorKind::router, Role::shared_router,
              {"ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight"}, d_model, 1);
  block.scratch.insert(block.scratch.end(), {{d_ffn}, {1}});
  block.gathered.push_back({d_ffn});
}

}  // namespace

void DenseConfig::declare(BlockSpec& block) const {
  const RowSplit split = RowSplit::wide_blocks(d_ffn);
  block.matrix(Role::gate, {"ffn_gate.weight", "mlp.gate_proj.weight"}, block.d_model, d_ffn,
               split);
  block.bias();
  block.matrix(Role::up, {"ffn_up.weight", "mlp.up_proj.weight"}, block.d_model, d_ffn, split);
  block.bias();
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
  if (experts.used * d_ffn > limits::width) {
    return failure(Code::limit_exceeded, "a token's experts together are wider than the limit",
                   evidence);
  }
  return {};
}

void MoeConfig::declare(BlockSpec& block) const {
  const uint64_t d_model = block.d_model;
  const RowSplit split = RowSplit::wide_blocks(d_ffn);
  BlockSpec expert{block.layer, d_model};
  expert.matrix(Role::expert_gate, {"ffn_gate.{}.weight", "mlp.experts.{}.gate_proj.weight"},
                d_model, d_ffn, split);
  expert.matrix(Role::expert_up, {"ffn_up.{}.weight", "mlp.experts.{}.up_proj.weight"}, d_model,
                d_ffn, split);
  expert.to_residual(Role::expert_down, {"ffn_down.{}.weight", "mlp.experts.{}.down_proj.weight"},
                     d_ffn);
  for (TensorSpec& spec : expert.tensors)
    spec.use = static_cast<double>(experts.used) / static_cast<double>(experts.count);
  block.experts = experts;
  block.expert_tensors = std::move(expert.tensors);
  block.whole(TensorKind::router, Role::router, {"ffn_gate_inp.weight", "mlp.gate.weight"}, d_model,
              experts.count);
  block.scratch = block.gathered = {{d_ffn, experts.used}};
  if (d_shared != 0) declare_shared_expert(d_shared, block);
}

}  // namespace plumb
