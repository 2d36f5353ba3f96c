#version 450
// definition::convolve for consecutive tokens of one sequence; a thread has one channel.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_channel;
  uint channels;
  uint width;  // From one input of the history to the next.
  uint stride;
  uint kept_inputs;
  uint first_token;
  uint tokens;
  uint from;  // Where the history is before and after; ~0 stands for zeros.
  uint to;
  uint has_bias;
  uint has_silu;
} p;

layout(std430, binding = 1) readonly buffer Filter { float taps[]; };
layout(std430, binding = 2) buffer Values { float values[]; };
layout(std430, binding = 3) buffer History { float history[]; };
layout(std430, binding = 4) readonly buffer Biases { float biases[]; };

void main() {
  if (gl_GlobalInvocationID.x >= p.channels) return;
  const uint channel = p.first_channel + gl_GlobalInvocationID.x;
  uint from = p.from;
  for (uint token = p.first_token; token < p.first_token + p.tokens; ++token, from = p.to) {
    const uint at = token * p.stride + channel;
    float sum = 0;
    for (uint tap = 0; tap <= p.kept_inputs; ++tap) {
      float x = 0;
      if (tap == p.kept_inputs) {
        x = floored(values[at]);
      } else if (from != ~0u) {
        x = history[from + tap * p.width + channel];
      }
      sum = fused(floored(taps[tap * p.stride + channel]), x, sum);
      if (tap != 0) history[p.to + (tap - 1) * p.width + channel] = x;
    }
    if (p.has_bias != 0) sum += floored(biases[channel]);
    values[at] = checked(p.has_silu != 0 ? sigmoid_gate(sum, sum) : sum, p.operation);
  }
}
