// NEON with dot products, as in the Raspberry Pi 5 and all newer cores.

#define SIMD_NAMESPACE neon

#include "compute/cpu/simd/neon_vectors.h"
// Included last: the kernels need the vector types.
#include "compute/cpu/simd/kernel_set.h"

const plumb::cpu::KernelSet plumb::cpu::neon_kernels = neon::kernel_set;
