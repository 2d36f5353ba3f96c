#version 450
// Copies a block of words, or adds its checksum to a slot of the status. checksum.h is the host's
// version.
#include "common.glsl"

layout(constant_id = 0) const uint COPIES = 0;
layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint columns;
  uint from;
  uint from_stride;
  uint to;  // For a checksum, its slot.
  uint to_stride;
  uint salt;
  uint is_last;  // Of its submission; it then has one word.
} p;

// The status word that counts submissions, so that replayed commands get new salts.
const uint SUBMISSIONS = 1023;

layout(std430, binding = 1) readonly buffer Source { uint source[]; };
layout(std430, binding = 2) writeonly buffer Target { uint target[]; };

void main() {
  const uint row = gl_WorkGroupID.y;
  const uint first = 2048 * gl_WorkGroupID.x;
  const uint end = min(p.columns, first + 2048);
  const uint salt = COPIES != 0 ? 0 : p.salt + status[SUBMISSIONS] * 0x632BE5ABu;
  uint sum = 0;
  for (uint column = first + gl_LocalInvocationID.x; column < end; column += 64) {
    const uint word = source[p.from + row * p.from_stride + column];
    if (COPIES != 0) target[p.to + row * p.to_stride + column] = word;
    uint mixed = word ^ ((row * p.columns + column) * 0x9E3779B1u + salt);
    mixed = (mixed ^ mixed >> 16) * 0x85EBCA6Bu;
    mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35u;
    sum += mixed ^ mixed >> 16;
  }
  if (COPIES == 0 && sum != 0) atomicAdd(status[p.to], sum);
  if (p.is_last != 0 && gl_LocalInvocationID.x == 0) atomicAdd(status[SUBMISSIONS], 1);
}
