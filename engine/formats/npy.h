#pragma once

#include <cstdint>
#include <string>

namespace plumb {

// What precedes the rows of a float32 matrix in a NumPy .npy file.
std::string npy_header(uint64_t rows, uint64_t columns);

}  // namespace plumb
