#pragma once

#include "compute/cpu/simd/attend.h"
#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/matrices.h"
#include "compute/cpu/simd/recurrence.h"

namespace plumb::cpu::SIMD_NAMESPACE {

constexpr KernelSet kernel_set{matrix,        attend,       sum_of_squares, quantize,
                               quantize_wide, floor,        swiglu,         geglu,
                               narrow,        sigmoid_gate, convolve,       delta_rule};

}  // namespace plumb::cpu::SIMD_NAMESPACE
