#pragma once

#include "compute/cpu/simd/elementwise.h"

// definition::convolve and definition::delta_rule, with a lane for each channel or value element.
namespace plumb::cpu::SIMD_NAMESPACE {

inline void convolve(const ConvolutionTask& task) {
  for (size_t channel = 0; channel < task.channels; channel += lanes) {
    const float* filter = task.filter + channel;
    float* history = task.history + channel;
    const Floats newest = floored(load_floats(task.x + channel));
    Floats sum = splat(0.F);
    for (size_t tap = 0; tap + 1 < task.taps; ++tap, filter += task.filter_stride) {
      float* input = history + tap * task.history_stride;
      sum = fma(floored(load_floats(filter)), load_floats(input), sum);
      store(input, tap + 2 < task.taps ? load_floats(input + task.history_stride) : newest);
    }
    sum = fma(floored(load_floats(filter)), newest, sum);
    if (task.bias != nullptr) sum = sum + floored(load_floats(task.bias + channel));
    store(task.x + channel, task.has_silu ? sum / (splat(1.F) + exp(splat(0.F) - sum)) : sum);
  }
}

// While it updates the state for one token it forms S k for the next, so each reads the tile once.
template <bool Corrects>
void delta_rule_in_tile(const DeltaTask& task, const float* from, float* to, float* values) {
  constexpr size_t vectors = delta_tile / lanes;
  const size_t size = task.key_size;
  Floats recalled[vectors];
  UNROLLED for (Floats& sum : recalled) sum = splat(0.F);
  for (size_t i = 0; Corrects && i < size; ++i) {
    UNROLLED for (size_t v = 0; v < vectors; ++v) {
      const float* at = from + i * delta_tile + v * lanes;
      prefetch(at + prefetch_distance / sizeof(float));
      recalled[v] = fma(load_floats(at), splat(task.keys[i]), recalled[v]);
    }
  }
  for (size_t token = 0; token < task.tokens; ++token, values += task.value_size, from = to) {
    const float* query = task.queries + token * size;
    const float* key = task.keys + token * size;
    const float* next_key = token + 1 < task.tokens ? key + size : key;
    const Floats decay = splat(task.decays[token]);
    // In memory, since with 16 registers the sums would be spilled in its place.
    alignas(64) float deltas[delta_tile];
    Floats outputs[vectors];
    UNROLLED for (size_t v = 0; v < vectors; ++v) {
      store(deltas + v * lanes, floored(splat(task.betas[token]) *
                                        (load_floats(values + v * lanes) - decay * recalled[v])));
      outputs[v] = recalled[v] = splat(0.F);
    }
    for (size_t i = 0; i < size; ++i) {
      const Floats own = splat(key[i]);
      const Floats asked = splat(query[i]);
      [[maybe_unused]] const Floats next = splat(next_key[i]);
      UNROLLED for (size_t v = 0; v < vectors; ++v) {
        const size_t at = i * delta_tile + v * lanes;
        const Floats state =
            floored(fma(own, load_floats(deltas + v * lanes), decay * load_floats(from + at)));
        store(to + at, state);
        outputs[v] = fma(state, asked, outputs[v]);
        if constexpr (Corrects) {
          recalled[v] = fma(state, next, recalled[v]);
        } else {
          prefetch(from + at + prefetch_distance / sizeof(float));
        }
      }
    }
    UNROLLED for (size_t v = 0; v < vectors; ++v) store(values + v * lanes, outputs[v]);
  }
}

inline void delta_rule(const DeltaTask& task) {
  for (size_t first = 0; first < task.value_size; first += delta_tile) {
    const size_t tile = first * task.key_size;
    (task.corrects ? delta_rule_in_tile<true> : delta_rule_in_tile<false>)(task, task.from + tile,
                                                                           task.to + tile,
                                                                           task.values + first);
  }
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
