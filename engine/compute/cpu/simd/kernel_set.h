#pragma once

#include "compute/cpu/simd/attend.h"
#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/logit_blocks.h"
#include "compute/cpu/simd/matrices.h"
#include "compute/cpu/simd/recurrence.h"

namespace plumb::cpu::SIMD_NAMESPACE {

constexpr KernelSet kernel_set{matrix,       attend,   sum_of_squares, quantize,    quantize_wide,
                               floor,        swiglu,   geglu,          gpt_oss_glu, narrow,
                               sigmoid_gate, convolve, delta_rule,     soft_cap,    summarize_block,
                               gelu,         erf_gelu, layer_norm,     merge_span};

}  // namespace plumb::cpu::SIMD_NAMESPACE
