#include "cluster/model_outline.h"

#include <algorithm>
#include <functional>

#include "conformance/test_support/expect.h"
#include "load/open_model.h"
#include "transport/wire.h"

namespace plumb {
namespace {

TEST(ModelOutlines, ScalesAndTransformsThatDoNotFitAreRefused) {
  const std::string path = PLUMB_FIXTURES "/models/qwen35-hadamard.gguf";
  Findings warnings;
  const Model model = must(must(open_model(path))->model(warnings));
  const ModelOutline sound = from_wire<ModelOutline>(to_wire(outline_of(model))).value();
  ASSERT_TRUE(model_from_outline(sound));
  const std::vector<TensorSpec> specs = tensor_specs(model.config);
  ModelOutline outline;
  const auto of = [&](Role role) -> TensorOutline& {
    const auto spec = std::ranges::find(specs, TensorKey{.role = role}, &TensorSpec::key);
    return outline.tensors.at(spec - specs.begin()).value();
  };
  const auto transform = [&]() -> Hadamard& {
    return outline.transforms.at(of(Role::embedding).transform.value());
  };
  const std::function<void()> faults[] = {
      [&] { of(Role::up).scale_columns = 32; },
      [&] { of(Role::up).scale_columns = UINT64_MAX; },
      [&] { of(Role::up).transform = 99; },
      [&] { of(Role::up).transform = of(Role::delta_output).transform; },
      [&] { of(Role::ffn_norm).transform = of(Role::up).transform; },
      [&] { transform().block = 0; },
      [&] { transform().block = 128; },
      [&] { transform().signs[1] = 0; },
      [&] { transform().order = {2, 2, 1}; },
      [&] { transform().order.piece = 0; }};
  for (const auto& fault : faults) {
    outline = sound;
    fault();
    EXPECT_FALSE(model_from_outline(outline)) << &fault - faults;
  }
}

}  // namespace
}  // namespace plumb
