#pragma once

#include "compute/cpu/simd/attend.h"
#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/matrices.h"

namespace plumb::cpu::SIMD_NAMESPACE {

constexpr KernelSet kernel_set{matrix,        attend, sum_of_squares, quantize,
                               quantize_wide, swiglu, geglu,          narrow};

}  // namespace plumb::cpu::SIMD_NAMESPACE
