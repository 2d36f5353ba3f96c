#include "perf/limits/loop_choice.h"

#include "compute/cpu/kernel_sets.h"
#include "platform/cpu.h"

namespace plumb::peak {

Result<Loops> choose_loops(std::string_view isa) {
  const std::string_view name = TRY(cpu::choose_isa(isa)).name;
  Loops baseline = scalar_loops;
#if defined(__x86_64__)
  if (name == "avx512") return avx512_loops;
  if (name == "avx-vnni") return avx_vnni_loops;
  if (name == "avx2") return avx2_loops;
  // The scalar kernels use the processor's fma where it has one.
  if (cpu_features().avx2) baseline.float_products = avx2_loops.float_products;
#elif defined(__aarch64__)
  if (name == "neon") return neon_loops;
  if (name == "neon-plain") return baseline;  // Which the compiler makes of NEON there.
#endif
  if (name == "scalar") return baseline;
  return failure(Code::internal_error, "an instruction set has no loops to measure its peaks",
                 {{"isa", name}});
}

}  // namespace plumb::peak
