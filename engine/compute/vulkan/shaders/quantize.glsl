// definition::quantize of the row of floats at `from` in `inputs`, after the RMS norm if there is one.
// The whole workgroup calls these, and a thread has one run.
layout(std430, binding = NORM_BINDING) readonly buffer NormWeight { vec4 norm_weight[]; };

vec4 input_quad(uint from, uint quad, uint size) { return uintBitsToFloat(inputs[from + quad]); }

#include "squares.glsl"

shared uint peaks[THREADS];

float norm_factor(uint from) {
  const float squares = sum_of_squares(from, p.is_normed != 0 ? 32 * p.runs : 0);
  return p.is_normed != 0 ? inverse_rms(squares, 32 * p.runs, p.epsilon) : 1;
}

// Undefined past the last run.
InputRun quantized_run(uint from, uint run, bool is_wide, float factor) {
  const uint thread = gl_LocalInvocationID.x;
  vec4 x[8];
  uint peak_bits = 0;  // As integers, NaN ranks above every number.
  if (run < p.runs) {
    [[unroll]] for (uint j = 0; j < 8; ++j) {
      x[j] = input_quad(from, 8 * run + j, 0);
      if (p.is_normed != 0) x[j] *= norm_weight[8 * run + j];
      const uvec4 bits = floatBitsToUint(x[j]) & magnitude_bits;
      peak_bits = max(peak_bits, max(max(bits.x, bits.y), max(bits.z, bits.w)));
    }
  }
  if (is_wide) {
    peaks[thread] = peak_bits;
    barrier();
    [[unroll]] for (uint i = 0; i < 8; ++i) peak_bits = max(peak_bits, peaks[thread / 8 * 8 + i]);
    barrier();
  }
  InputRun made;
  if (run < p.runs) {
    const float peak = checked(uintBitsToFloat(peak_bits), p.operation);
    const float inverse = peak < smallest_quantized ? 0 : divided(127, peak);
    made.sums = ivec2(0);
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      const ivec4 low = floatBitsToInt(x[j] * inverse + rounding_shift) - floatBitsToInt(rounding_shift);
      const ivec4 high = floatBitsToInt(x[j + 4] * inverse + rounding_shift) - floatBitsToInt(rounding_shift);
      made.low[j] = packed_bytes(low);
      made.high[j] = packed_bytes(high);
      made.sums += ivec2(low.x + low.y + low.z + low.w, high.x + high.y + high.z + high.w);
    }
    made.scale = checked(peak < smallest_quantized ? 0 : floored(divided(peak, 127) * factor), p.operation);
  }
  return made;
}
