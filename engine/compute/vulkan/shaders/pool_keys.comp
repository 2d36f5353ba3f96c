#version 450
// Device::pool_keys for consecutive tokens of one sequence; a thread has one channel. A running mean
// is the largest gate, the total of the weights, and the weighted sum. It is empty if the total is 0.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint block;
  uint size;
  uint width;  // Twice the size if blocks overlap.
  uint is_gated;
  uint in_stride;
  uint out_stride;
  uint first_token;
  uint tokens;
  uint from;  // Where the state is before and after; ~0 stands for zeros.
  uint to;
} p;

layout(std430, binding = 1) readonly buffer Positions { uint positions[]; };
layout(std430, binding = 2) readonly buffer Keys { float keys[]; };
layout(std430, binding = 3) readonly buffer Gates { float gates[]; };
layout(std430, binding = 4) readonly buffer Biases { float biases[]; };
layout(std430, binding = 5) buffer States { float states[]; };
layout(std430, binding = 6) writeonly buffer Out { float outputs[]; };

vec3 load(uint column) {
  const uint at = p.from + 3 * column;
  return p.from == ~0u ? vec3(0) : vec3(states[at], states[at + 1], states[at + 2]);
}

void save(uint column, vec3 mean) {
  [[unroll]] for (uint i = 0; i < 3; ++i) states[p.to + 3 * column + i] = checked(mean[i], p.operation);
}

vec3 added(vec3 mean, uint token, uint phase, uint column) {
  const uint at = token * p.in_stride + column;
  const float gate = p.is_gated != 0 ? floored(gates[at] + biases[phase * p.width + column]) : 0;
  const float peak = mean.y == 0 ? gate : max(mean.x, gate);
  const float kept = mean.y == 0 ? 0 : softmax_weight(mean.x, peak, 1);
  const float weight = softmax_weight(gate, peak, 1);
  return vec3(peak, merged(mean.y, kept, 1, weight), merged(mean.z, kept, keys[at], weight));
}

void main() {
  const uint channel = gl_GlobalInvocationID.x;
  if (channel >= p.size) return;
  const bool overlaps = p.width != p.size;
  const uint own_column = p.width - p.size + channel;
  vec3 own = load(own_column);
  vec3 next = overlaps ? load(channel) : vec3(0);
  for (uint token = p.first_token; token < p.first_token + p.tokens; ++token) {
    const uint phase = positions[token] % p.block;
    own = added(own, token, phase, own_column);
    if (overlaps) next = added(next, token, phase, channel);
    if (phase + 1 != p.block) continue;
    outputs[token * p.out_stride + channel] = checked(divided(own.z, own.y), p.operation);
    own = next;
    next = vec3(0);
  }
  save(own_column, own);
  if (overlaps) save(channel, next);
}
