#pragma once

#include "quant/tensor_type.h"

// The definitions behind the table in tensor_type.cpp.
namespace plumb::codings {

extern const Coding f32;
extern const Coding f16;
extern const Coding bf16;
extern const Coding q4_0;
extern const Coding q8_0;

}  // namespace plumb::codings
