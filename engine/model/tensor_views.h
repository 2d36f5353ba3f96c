#pragma once

#include "model/tensor.h"

// Tensors that are computed from a stored one as they are read, to undo what a format does to it.
namespace plumb {

// `change` of each value, in F32.
Tensor mapped(const Tensor& tensor, float (*change)(float));

// Column i is the stored column `columns.place(i)`. The type stays if no block is cut; else F32.
Tensor with_columns_from(const Tensor& tensor, Transposition columns);

}  // namespace plumb
