#include "compute/cpu/kernel_sets.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "platform/cpu.h"

namespace plumb::cpu {

std::vector<Isa> usable_isas() {
  std::vector<Isa> isas;
  [[maybe_unused]] const CpuFeatures features = cpu_features();
#if defined(__x86_64__)
  if (features.avx512) isas.push_back({"avx512", &avx512_kernels});
  if (features.avx_vnni) isas.push_back({"avx-vnni", &avx_vnni_kernels});
  if (features.avx2) isas.push_back({"avx2", &avx2_kernels});
#elif defined(__aarch64__)
  if (features.dot_product) isas.push_back({"neon", &neon_kernels});
  isas.push_back({"neon-plain", &neon_plain_kernels});
#endif
  isas.push_back({"scalar", &scalar_kernels});
  return isas;
}

Result<Isa> choose_isa(std::string_view name) {
  const std::vector<Isa> isas = usable_isas();
  for (const Isa& isa : isas) {
    if (name == "auto" || name == isa.name) return isa;
  }
  return failure(Code::device_unavailable,
                 fmt::format("there are no {} kernels for this processor", name),
                 {{"isa", name},
                  {"cpu", cpu_name()},
                  {"usable", comma_list(isas, [](const Isa& isa) { return isa.name; })}});
}

}  // namespace plumb::cpu
