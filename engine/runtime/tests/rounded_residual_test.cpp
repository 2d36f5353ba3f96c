#include <gtest/gtest.h>

#include <cmath>

#include "cluster/local_placement.h"
#include "load/synth.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

constexpr uint64_t residual_width = 512;
const std::vector<TokenId> residual_ids = {5, 202, 0, 77, 130};

Model two_layers_in(TypeId id) {
  NamedShape named = *find_named_shape("tiny");
  named.keys.d_model = residual_width;
  named.keys.d_ffn = 512;
  named.keys.layers = 2;
  Model model = synthetic_model(named, 1);
  const TensorType& type = tensor_type(id);
  for (auto& [key, tensor] : model.tensors) {
    if (tensor.rows == 1) continue;
    std::string bytes(type.bytes_for(tensor.rows * tensor.columns), 0);
    EXPECT_TRUE(type.coding->encode(must(tensor.read_floats()),
                                    reinterpret_cast<std::byte*>(bytes.data())));
    tensor = {tensor.name, &type, tensor.columns, tensor.rows,
              memory_source("encoded", std::move(bytes))};
  }
  return model;
}

// With a GPU among the nodes, the residual travels as floats.
std::unique_ptr<Engine> sharded(const Model& model, const std::vector<double>& shares,
                                bool any_gpu = false) {
  Findings warnings;
  Placement placement = must(choose_placement(model, {.shares = shares}, {}, warnings));
  placement.any_gpu = any_gpu;
  return must(Engine::create(model, placement));
}

TEST(RoundedResidual, MovesFewerBytesAndChangesNoBit) {
  for (const TypeId type : {TypeId::q4_0, TypeId::q4_k}) {
    const Model model = two_layers_in(type);
    const uint64_t alone = must(logits_hash(*sharded(model, {1}), residual_ids));
    for (const auto& shares : {std::vector{1.0, 1.0}, {3, 0, 1}, {1, 1, 1, 1, 1}})
      EXPECT_EQ(must(logits_hash(*sharded(model, shares), residual_ids)), alone) << shares.size();

    const auto received = [&](bool any_gpu) {
      const auto engine = sharded(model, {1, 1}, any_gpu);
      EXPECT_EQ(must(logits_hash(*engine, residual_ids)), alone);
      return engine->last_timing().nodes[0].received_bytes;
    };
    // Three blocks take the other shard's half, each element in less than 1.5 bytes instead of 4.
    EXPECT_LT(received(false),
              received(true) - 3 * residual_ids.size() * residual_width / 2 * 5 / 2);
  }
}

TEST(RoundedResidual, AMatrixOfFloatsAmongItsReadersGetsItWhole) {
  Model model = two_layers_in(TypeId::q4_0);
  tamper(model, {1, Role::value}, [](auto&) {});
  tamper(model, {0, Role::gate}, [](auto&) {});
  EXPECT_EQ(must(logits_hash(*sharded(model, {1, 1}), residual_ids)),
            must(logits_hash(*sharded(model, {1}), residual_ids)));
}

TEST(RoundedResidual, DoesNotHideANan) {
  Model model = two_layers_in(TypeId::q4_0);
  tamper(model, {0, Role::ffn_norm}, [](auto& values) { values.back() = NAN; });
  must_fail(logits_hash(*sharded(model, {1, 1}), residual_ids), Code::non_finite_activation);
}

}  // namespace
}  // namespace plumb
