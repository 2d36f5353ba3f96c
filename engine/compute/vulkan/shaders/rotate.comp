#version 450
// Rope; a thread turns one pair of one head.
#include "common.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_head;
  uint heads;
  uint head_size;
  uint pairs;
  uint stride;
  uint angles_stride;
  uint are_neighbours;  // RopePairs of device.h.
} p;

layout(std430, binding = 1) readonly buffer Angles { float angles[]; };  // Cosines, then sines.
layout(std430, binding = 2) buffer Values { float values[]; };

void main() {
  const uint head = gl_GlobalInvocationID.x / p.pairs;
  const uint pair = gl_GlobalInvocationID.x % p.pairs;
  if (head >= p.heads) return;
  const uint token = gl_WorkGroupID.y;
  const uint at = token * p.stride + (p.first_head + head) * p.head_size +
                  (p.are_neighbours != 0 ? p.head_size - 2 * (p.pairs - pair) : pair);
  const uint partner = at + (p.are_neighbours != 0 ? 1 : p.pairs);
  const float cosine = angles[token * p.angles_stride + pair];
  const float sine = (p.are_neighbours == 2 ? -1 : 1) * angles[token * p.angles_stride + p.pairs + pair];
  const float a = values[at];
  const float b = values[partner];
  precise vec2 turned = vec2(a * cosine - b * sine, a * sine + b * cosine);
  values[at] = checked(turned.x, p.operation);
  values[partner] = checked(turned.y, p.operation);
}
