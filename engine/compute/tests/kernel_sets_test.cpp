#include <cmath>

#include "compute/cpu/cpu_device.h"
#include "compute/cpu/self_test.h"
#include "compute/selftest/seeded.h"
#include "conformance/test_support/expect.h"

namespace plumb::cpu {

namespace {

const KernelSet& fastest_kernels() { return *usable_isas().front().kernels; }

std::string fault_in(const KernelSet& kernels) {
  const Isa isa{"broken", &kernels};
  Status status = test_vector_kernels(isa);
  for (const TensorType& type : tensor_types()) {
    if (status.ok() && type.runnable()) status = test_matrix_kernels(isa, type);
  }
  for (const CacheType type : {CacheType::f32, CacheType::f16, CacheType::q8_0}) {
    if (status.ok()) status = test_attention_kernel(isa, type);
  }
  if (status.ok()) return "";
  EXPECT_EQ(code_name(status.finding().code), "device-wrong-result");
  return std::string(status.finding().evidence["operation"].text().value_or("?"));
}

void flip_last_bit(float& value) { value = std::nextafter(value, INFINITY); }

TEST(SelfTest, PassesEveryUsableSet) {
  for (const Isa& isa : usable_isas()) EXPECT_EQ(fault_in(*isa.kernels), "") << isa.name;
}

TEST(SelfTest, FindsOneWrongBitInAVectorKernel) {
  static KernelSet kernels = fastest_kernels();
  kernels.geglu = [](const float* gate, const float* up, size_t count, float* out) {
    fastest_kernels().geglu(gate, up, count, out);
    flip_last_bit(out[count - 1]);
  };
  EXPECT_EQ(fault_in(kernels), "vectors");
  EXPECT_FALSE(open_device({{"broken", &kernels}}).ok());
}

TEST(SelfTest, FindsOneWrongBitInAttention) {
  static KernelSet kernels = fastest_kernels();
  kernels.attend = [](const AttentionTask& task) {
    fastest_kernels().attend(task);
    if (task.cache_type == TypeId::f16) flip_last_bit(task.queries[0].out[3]);
  };
  EXPECT_EQ(fault_in(kernels), "attention in f16");
  EXPECT_FALSE(must(open_device({{"broken", &kernels}}))->make_cache({{0, 1}, 64, 16}).ok());
}

TEST(SelfTest, KeepsAWrongMatrixKernelFromItsTypeAlone) {
  static KernelSet kernels = fastest_kernels();
  kernels.matrix = [](TypeId type) {
    MatrixKernels own = fastest_kernels().matrix(type);
    if (type != TypeId::q6_k) return own;
    own.times_blocks = [](const MatmulTask& task) {
      fastest_kernels().matrix(TypeId::q6_k).times_blocks(task);
      if (task.tokens == 1) flip_last_bit(task.out[17]);
    };
    return own;
  };
  EXPECT_EQ(fault_in(kernels), "Q6_K matrices");
  const auto device = must(open_device({{"broken", &kernels}}));
  const auto loads = [&](TypeId type) {
    return device->load_matrix(seeded_tensor(tensor_type(type), 16, 256, 0, 1), nullptr, {0, 16})
        .ok();
  };
  EXPECT_FALSE(loads(TypeId::q6_k));
  EXPECT_TRUE(loads(TypeId::q4_k));
}

}  // namespace
}  // namespace plumb::cpu
