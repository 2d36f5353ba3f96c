#version 450
// definition::quantize of a row, after the RMS norm if there is one. A thread has a run of 32, and
// writes 12 words: the codes, the sums of each half's codes, and the scale of the run's block.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint runs;
  uint runs_in_block;
  uint first_token;
  uint in_stride;
  uint out_stride;
  uint is_normed;
  float epsilon;
} p;

layout(std430, binding = 1) readonly buffer Weight { float weight[]; };
layout(std430, binding = 2) readonly buffer In { float inputs[]; };
layout(std430, binding = 3) writeonly buffer Out { uint outputs[]; };

#include "squares.glsl"

shared uint peaks[128];

float element(uint from, uint i) { return inputs[from + i] * (p.is_normed != 0 ? weight[i] : 1); }

void main() {
  const uint thread = gl_LocalInvocationID.x;
  const uint run = min(gl_GlobalInvocationID.x, p.runs - 1);
  const uint from = (p.first_token + gl_WorkGroupID.y) * p.in_stride;
  const float squares = sum_of_squares(from, p.is_normed != 0 ? 32 * p.runs : 0);
  const float factor = p.is_normed != 0 ? inverse_rms(squares, 32 * p.runs, p.epsilon) : 1;
  const uint own = gl_GlobalInvocationID.x < p.runs ? 32 : 0;

  uint peak_bits = 0;  // As integers, NaN ranks above every number.
  [[dont_unroll]] for (uint i = 0; i < own; ++i) {
    peak_bits = max(peak_bits, floatBitsToUint(element(from, 32 * run + i)) & magnitude_bits);
  }
  peaks[thread] = peak_bits;
  barrier();
  if (own == 0) return;
  for (uint i = 0; i < p.runs_in_block; ++i) peak_bits = max(peak_bits, peaks[thread - thread % p.runs_in_block + i]);
  const float peak = checked(uintBitsToFloat(peak_bits), p.operation);
  const float inverse = peak < smallest_quantized ? 0 : divided(127, peak);

  const uint to = gl_WorkGroupID.y * p.out_stride + 12 * run;
  ivec2 sums = ivec2(0);
  [[dont_unroll]] for (uint j = 0; j < 8; ++j) {
    uint word = 0;
    int sum = 0;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      precise float shifted = element(from, 32 * run + 4 * j + i) * inverse + rounding_shift;
      const int code = floatBitsToInt(shifted) - floatBitsToInt(rounding_shift);
      word |= (uint(code) & 255u) << 8 * i;
      sum += code;
    }
    outputs[to + j] = word;
    sums += j < 4 ? ivec2(sum, 0) : ivec2(0, sum);
  }
  const float scale = peak < smallest_quantized ? 0 : floored(divided(peak, 127) * factor);
  outputs[to + 8] = sums.x;
  outputs[to + 9] = sums.y;
  outputs[to + 10] = floatBitsToUint(checked(scale, p.operation));
}
