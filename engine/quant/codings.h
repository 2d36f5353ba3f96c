#pragma once

#include "quant/tensor_type.h"

// The definitions behind the table in tensor_type.cpp.
namespace plumb::codings {

extern const Coding f32, f16, bf16, f8_e4m3;
extern const Coding q4_0, q4_1, q5_0, q5_1, q8_0, iq4_nl, mxfp4, nvfp4, q1_0, q2_0, tq1_0, tq2_0;
extern const Coding q2_k, q3_k, q4_k, q5_k, q6_k, iq4_xs;
extern const Coding iq1_s, iq1_m, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s;

}  // namespace plumb::codings
