#include "formats/npy.h"

#include <fmt/core.h>

namespace plumb {

std::string npy_header(uint64_t rows, uint64_t columns) {
  // Magic, version 1.0, and 118 as the length of the rest, which aligns the data to 128 bytes.
  using namespace std::string_view_literals;
  constexpr std::string_view start = "\x93NUMPY\x01\x00\x76\x00"sv;
  const std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return fmt::format("{}{:117}\n", start, fields);
}

}  // namespace plumb
