#pragma once

#include "compute/cpu/kernel_sets.h"
#include "compute/device.h"

// A kernel set is compared with definitions.h, bit for bit, before it is used: a compiler, an
// emulator or a processor may be at fault. Each part takes under a millisecond, once in a process.
namespace plumb::cpu {

// All that the others leave.
Status test_vector_kernels(const Isa& isa);
Status test_matrix_kernels(const Isa& isa, const TensorType& type);
Status test_recurrent_kernels(const Isa& isa);
Status test_attention_kernel(const Isa& isa, CacheType type);

// For work outside a Device: the fastest set that passes test_vector_kernels().
const KernelSet& sound_vector_kernels();

}  // namespace plumb::cpu
