#pragma once

#include <cstdint>

// A config lists its fields once, in `fields(io, config)`. That one list serves the wire, hashing,
// and the range checks of is_sound().
namespace plumb {

template <class T>
struct Bounded {
  T& value;
  T least;
  T most;
};

inline Bounded<uint64_t> count_up_to(uint64_t most, uint64_t& value) { return {value, 1, most}; }
inline Bounded<uint64_t> zero_up_to(uint64_t most, uint64_t& value) { return {value, 0, most}; }

// For visitors that have no use for the bounds.
template <class T>
void fields(auto& io, Bounded<T>& bounded) {
  io(bounded.value);
}

}  // namespace plumb
