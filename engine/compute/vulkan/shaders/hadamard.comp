#version 450
// Hadamard::apply() of a row for each token, or Hadamard::unfold() of the rows that a look-up wrote.
#include "common.glsl"
#include "arithmetic.glsl"

const uint THREADS = 128;
layout(local_size_x = THREADS) in;
layout(constant_id = 0) const uint BLOCK = 128;
layout(constant_id = 1) const uint SPAN = 256;  // A workgroup's columns, which are whole blocks.
layout(push_constant) uniform Parameters {
  uint operation;
  uint columns;
  uint first_token;
  uint stride;
  float norm;
  uint unfolds;
  uint first_row;  // These three are the look-up's.
  uint rows;
  float scale;
} p;

// For each column, its place in the input; and its sign, in the top bit.
layout(std430, binding = 1) readonly buffer Sources { uint sources[]; };
layout(std430, binding = 2) readonly buffer In { float inputs[]; };
layout(std430, binding = 3) writeonly buffer Out { float outputs[]; };
layout(std430, binding = 4) readonly buffer Ids { uint ids[]; };

shared float values[SPAN];

float with_sign(float value, uint source) { return uintBitsToFloat(floatBitsToUint(value) ^ source & 0x80000000u); }

void main() {
  const uint token = gl_WorkGroupID.y, thread = gl_LocalInvocationID.x;
  if (p.unfolds != 0 && ids[token] - p.first_row >= p.rows) return;
  const uint first = gl_WorkGroupID.x * SPAN, count = min(SPAN, p.columns - first);
  for (uint i = thread; i < count; i += THREADS) {
    const uint source = p.unfolds != 0 ? first + i : sources[first + i];
    values[i] = with_sign(floored(inputs[(p.first_token + token) * p.stride + (source & 0x7FFFFFFFu)]), source);
  }
  [[dont_unroll]] for (uint apart = 1; apart < BLOCK; apart *= 2) {
    barrier();
    for (uint pair = thread; pair < count / 2; pair += THREADS) {
      const uint at = 2 * pair - (pair & apart - 1);
      const float a = values[at], b = values[at + apart];
      values[at] = a + b;
      values[at + apart] = a - b;
    }
  }
  barrier();
  for (uint i = thread; i < count; i += THREADS) {
    precise float value = values[i] * p.norm;
    if (p.unfolds != 0) value = with_sign(value, sources[first + i]) * p.scale;
    outputs[token * p.stride + first + i] = checked(value, p.operation);
  }
}
