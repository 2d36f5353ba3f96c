// The NEON that every 64-bit Arm core has, those of the Raspberry Pi 3 and 4 too.

#define SIMD_NAMESPACE neon_plain

#include "compute/cpu/simd/neon_vectors.h"
// Included last: the kernels need the vector types.
#include "compute/cpu/simd/kernel_set.h"

const plumb::cpu::KernelSet plumb::cpu::neon_plain_kernels = neon_plain::kernel_set;
