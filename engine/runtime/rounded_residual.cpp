#include "runtime/rounded_residual.h"

#include <cstring>

#include "compute/cpu/self_test.h"
#include "compute/rounded_blocks.h"

namespace plumb {
namespace {

constexpr size_t squared_block = cpu::ActivationBlock::size;

// The matrices that read a block's normed input; none if anything else does.
std::vector<Role> readers_of_norm(const LayerConfig& layer, LayerConfig::Stage stage) {
  using enum Role;
  if (stage == LayerConfig::feeding_forward)
    return layer.block<DenseConfig>() != nullptr ? std::vector{gate, up} : std::vector<Role>();
  if (layer.block<AttentionConfig>() != nullptr && layer.indexer() == nullptr)
    return {query, key, value, attention_gate};
  if (layer.block<DeltaNetConfig>() != nullptr)
    return {delta_query, delta_key, delta_value, delta_gate, delta_beta, delta_alpha};
  if (layer.block<MambaConfig>() != nullptr || layer.block<ShortConvConfig>() != nullptr)
    return {in_z, in_x, in_b, in_c, in_step};
  return {};
}

}  // namespace

uint64_t residual_block(const Model& model, uint64_t layer, LayerConfig::Stage stage,
                        Precision precision) {
  const LayerConfig& own = model.config.layers[layer];
  const Role norm = stage == LayerConfig::mixing ? Role::attention_norm : Role::ffn_norm;
  if (model.config.is_encoder || own.streams.count != 0 || own.post_norms || own.ngrams ||
      own.input_size != 0 || model.find({layer, norm}) == nullptr)
    return 0;
  uint64_t block = 0;
  for (const Role role : readers_of_norm(own, stage)) {
    const Tensor* matrix = model.find({layer, role});
    if (matrix == nullptr) continue;
    const uint64_t wanted = matrix->transform ? 0 : input_block_of(*matrix->type, precision);
    if (wanted == 0 || (block != 0 && block != wanted)) return 0;
    block = wanted;
  }
  return block;
}

uint64_t rounded_residual_bytes(uint64_t columns, uint64_t block) {
  return columns / squared_block * sizeof(float) + rounded_bytes(columns, block);
}

void round_residual(std::span<float> x, std::span<const float> norm_weight, size_t block,
                    std::byte* out) {
  const cpu::KernelSet& kernels = cpu::sound_vector_kernels();
  for (size_t first = 0; first < x.size(); first += squared_block, out += sizeof(float)) {
    const float squares = kernels.sum_of_squares(&x[first], squared_block);
    std::memcpy(out, &squares, sizeof(squares));
  }
  for (size_t i = 0; i < x.size(); ++i) x[i] *= norm_weight[i];
  round_blocks(x, block, out);
}

void widen_residual(const std::byte* rounded, size_t block, std::span<float> weighted,
                    float& squares) {
  for (size_t i = 0; i < weighted.size() / squared_block; ++i, rounded += sizeof(float)) {
    float of_block = 0;
    std::memcpy(&of_block, rounded, sizeof(of_block));
    squares += of_block;
  }
  widen_blocks(rounded, block, weighted);
}

}  // namespace plumb
