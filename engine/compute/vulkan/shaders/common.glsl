// What every shader has. spirv/strict_arithmetic.h keeps drivers from fusing or regrouping any float
// operation.
#extension GL_EXT_control_flow_attributes : require

layout(std430, binding = 0) buffer Status { uint status[]; };

// The earliest operation of a submission wins.
void report_fault(uint operation) { atomicMax(status[0], ~operation); }

// By its bits, since a driver may assume that there are no NaNs.
float checked(float value, uint operation) {
  if ((floatBitsToUint(value) & 0x7F800000u) == 0x7F800000u) report_fault(operation);
  return value;
}

ivec4 signed_bytes(uint word) { return ivec4(word << 24, word << 16, word << 8, word) >> 24; }

uint packed_bytes(ivec4 values) {
  const uvec4 bytes = uvec4(values) & 255u;
  return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

// Two f16s. A driver's own unpacking may flush subnormal ones, which are common in scales.
vec2 widened(uint word) {
  const uvec2 halves = uvec2(word, word >> 16);
  const vec2 small = vec2(halves & 0x3FFu) * 5.9604644775390625e-8;  // 2^-24
  const vec2 signed_small = uintBitsToFloat(floatBitsToUint(small) | (halves & 0x8000u) << 16);
  return mix(unpackHalf2x16(word), signed_small, equal(halves & 0x7C00u, uvec2(0)));
}
