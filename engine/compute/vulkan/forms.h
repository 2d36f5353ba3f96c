#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>

namespace plumb::vulkan {

// The ways to an fma that rounds once, the fastest first.
enum class Fma : uint8_t { native, through_f64, in_integers };

// Of a product of int8 cooperative matrices: m by k times k by n.
struct MatrixShape {
  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
};

// How a device's shaders compute. Every form gives the same bits.
struct Forms {
  Fma fma = Fma::in_integers;
  bool packed_dots = false;
  std::optional<MatrixShape> matrices = {};

  // Which build of a shader; shaders/list.inc says how many each has.
  uint32_t variant() const { return static_cast<uint32_t>(fma) + (packed_dots ? 3 : 0); }

  std::string text() const {
    constexpr const char* fmas[] = {"native fma", "fma through f64", "fma in 32-bit integers"};
    return std::string(fmas[static_cast<size_t>(fma)]) +
           (packed_dots ? ", packed dot products" : ", plain integer products") +
           (matrices
                ? fmt::format(", int8 matrices of {}x{}x{}", matrices->m, matrices->n, matrices->k)
                : "");
  }
};

}  // namespace plumb::vulkan
