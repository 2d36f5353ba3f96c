#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "base/random.h"
#include "compute/cpu/cpu_device.h"
#include "compute/selftest/seeded.h"
#include "conformance/test_support/expect.h"

namespace plumb {

inline std::vector<uint32_t> float_bits(std::span<const float> values) {
  std::vector<uint32_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), std::bit_cast<uint32_t, float>);
  return bits;
}

inline std::unique_ptr<Buffer> filled_buffer(Device& device, std::span<const float> values,
                                             size_t columns) {
  const size_t tokens = values.size() / columns;
  auto buffer = must(device.make_buffer(tokens, columns));
  device.write(*buffer, {0, tokens}, {0, columns}, values);
  return buffer;
}

inline std::vector<float> contents(Device& device, const Buffer& buffer, size_t tokens,
                                   size_t columns) {
  std::vector<float> values(tokens * columns);
  must(device.read(buffer, {0, tokens}, {0, columns}, values));
  return values;
}

namespace cpu {
extern const KernelSet vnni_twin_kernels;
}  // namespace cpu

inline std::vector<cpu::Isa> tested_isas() {
  std::vector<cpu::Isa> isas = cpu::usable_isas();
#ifdef PLUMB_VNNI_TWIN
  if (isas.front().name == "avx512")
    isas.insert(isas.begin(), {"avx-vnni's twin", &cpu::vnni_twin_kernels});
#endif
  return isas;
}

inline cpu::Isa scalar_isa() { return cpu::usable_isas().back(); }

}  // namespace plumb
