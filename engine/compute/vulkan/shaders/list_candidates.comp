#version 450
// A token is a candidate if fewer than `candidate_rank` blocks have a larger logit.
#include "logit_blocks.glsl"

const uint MOST_CANDIDATES = 1024;

shared uint larger_blocks;

float largest_of(uint block) { return uintBitsToFloat(summaries[block_at(block) + 1]); }

void main() {
  const uint blocks = gl_NumWorkGroups.x;
  if (gl_LocalInvocationID.x == 0) larger_blocks = 0;
  barrier();
  uint count = 0;
  for (uint block = gl_LocalInvocationID.x; block < blocks; block += THREADS) {
    count += uint(largest_of(block) > largest_of(gl_WorkGroupID.x));
  }
  atomicAdd(larger_blocks, count);
  barrier();
  if (larger_blocks >= p.candidate_rank) return;

  vec4 changed;
  [[unroll]] for (uint k = 0; k < OWN; ++k) changed[k] = changed_logit_of(id_of(k));
  uvec4 larger = uvec4(0);
  for (uint block = 0; block < blocks; ++block) larger += uvec4(greaterThan(vec4(largest_of(block)), changed));
  [[unroll]] for (uint k = 0; k < OWN; ++k) {
    if (id_of(k) >= p.vocabulary || larger[k] >= p.candidate_rank) continue;
    const uint index = atomicAdd(summaries[p.summary + CANDIDATE_COUNT], 1);
    if (index >= MOST_CANDIDATES) continue;
    const uint at = block_at(blocks) + 3 * index;
    summaries[at] = id_of(k);
    summaries[at + 1] = floatBitsToUint(changed[k]);
    summaries[at + 2] = floatBitsToUint(floored(raw_logit(id_of(k))));
  }
}
