#pragma once

#include <rapidcheck/Assertions.h>
#include <rapidcheck/Log.h>

#include <functional>
#include <initializer_list>
#include <iterator>
#include <string>
#include <vector>

#include "formats/metadata.h"
#include "quant/tensor_type.h"

// Each any_...() draws from RapidCheck, which records and shrinks the draws. They work only within
// for_all(). Its generators are slow to compile, so only generators.cpp sees them.
namespace plumb {

// With a fixed seed. For a longer search: RC_PARAMS="max_success=10000", which draws its own.
void for_all(int cases, const std::function<void()>& property);

uint64_t any_in(uint64_t least, uint64_t most);  // Uniform, and shrinks towards `least`.
inline bool any_flag() { return any_in(0, 1) == 1; }
uint64_t any_seed();

template <class Range>
auto any_of(const Range& range) {
  return *std::next(std::begin(range), any_in(0, std::size(range) - 1));
}
template <class T>
T any_of(std::initializer_list<T> list) {
  return any_of<std::initializer_list<T>>(list);
}

std::string any_bytes();                // Of any length, and grows with the number of the case.
std::string any_bytes(uint64_t count);  // From one seed, so that it is one draw.

// Letters, spaces, any script, invalid UTF-8, and some of `pieces`.
std::string any_text(const std::vector<std::string>& pieces);

// Scalars and arrays of every type, under keys that mean nothing to a loader.
void add_any_keys(Metadata& metadata);

const TensorType& any_type(const std::function<bool(const TensorType&)>& suits);

}  // namespace plumb
