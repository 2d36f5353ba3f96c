#version 450
// definition::delta_rule for consecutive tokens of one sequence. A workgroup has one tile of a value
// head's state, laid out as on the CPU, and a thread has one value element.
#include "common.glsl"
#include "arithmetic.glsl"

layout(constant_id = 0) const uint KEY_SIZE = 128;
layout(constant_id = 1) const uint DEPTH = 1;  // How far loops along the key are unrolled.
layout(constant_id = 2) const uint CORRECTS = 1;  // Mamba-2 does not, and has a skip connection.

const uint TILE = 32;

layout(local_size_x = 32) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_head;
  uint values_per_key;
  uint key_width;
  uint value_size;
  uint step_stride;
  uint stride;
  uint first_token;
  uint tokens;
  uint from;  // Where the states are before and after; ~0 stands for zeros.
  uint to;
} p;

// For each token: the normed queries, the normed keys, and each value head's decay and beta.
layout(std430, binding = 1) readonly buffer Steps { float steps[]; };
layout(std430, binding = 2) readonly buffer Values { float values[]; };
layout(std430, binding = 3) buffer States { float states[]; };
layout(std430, binding = 4) writeonly buffer Out { float outputs[]; };
layout(std430, binding = 5) readonly buffer Skips { float skips[]; };

#define ALONG_KEY(work)                                       \
  for (uint first = 0; first < KEY_SIZE; first += DEPTH) {    \
    [[unroll]] for (uint own = 0; own < DEPTH; ++own) {       \
      const uint i = first + own;                             \
      work;                                                   \
    }                                                         \
  }

void main() {
  const uint head = p.first_head + gl_WorkGroupID.y;
  const uint element = gl_GlobalInvocationID.x;
  const uint tile = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
  const uint column = tile * KEY_SIZE * TILE + gl_LocalInvocationID.x;
  float state[KEY_SIZE];
  ALONG_KEY(state[i] = p.from == ~0u ? 0 : states[p.from + column + i * TILE])
  [[dont_unroll]] for (uint token = p.first_token; token < p.first_token + p.tokens; ++token) {
    const uint query = token * p.step_stride + head / p.values_per_key * KEY_SIZE;
    const uint key = query + p.key_width;
    const uint gates = token * p.step_stride + 2 * p.key_width + 2 * head;
    const uint at = token * p.stride + head * p.value_size + element;
    const float kept = steps[gates];
    float recalled = 0;
    if (CORRECTS != 0) {
      ALONG_KEY(recalled = fused(state[i], steps[key + i], recalled))
    }
    const float value = element < p.value_size ? values[at] : 0;
    const float delta = floored(steps[gates + 1] * (value - kept * recalled));
    float result = 0;
    ALONG_KEY(state[i] = floored(fused(steps[key + i], delta, kept * state[i]));
              result = fused(state[i], steps[query + i], result))
    if (CORRECTS == 0) result += skips[head] * value;
    if (element < p.value_size) outputs[at] = checked(result, p.operation);
  }
  ALONG_KEY(states[p.to + column + i * TILE] = state[i])
}
