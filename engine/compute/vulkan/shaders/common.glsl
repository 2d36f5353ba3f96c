// What every shader has. None uses a subgroup operation or an optional feature. Results are
// `precise` for glslc's sake, and strict_spirv.h keeps drivers from regrouping any float operation.
#extension GL_EXT_control_flow_attributes : require

layout(std430, binding = 0) buffer Status { uint status[]; };

// The earliest operation of a submission wins.
void report_fault(uint operation) { atomicMax(status[0], ~operation); }

// By its bits, since a driver may assume that there are no NaNs.
float checked(float value, uint operation) {
  if ((floatBitsToUint(value) & 0x7F800000u) == 0x7F800000u) report_fault(operation);
  return value;
}

float fold(vec4 a, vec4 b, float sum) {
  precise float result = fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
  return result;
}

vec4 bytes_of(uint word) { return vec4(uvec4(word, word >> 8, word >> 16, word >> 24) & 255u); }
