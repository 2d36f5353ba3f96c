#version 450
// Lists the best blocks of one token in ascending order; ties go to the lower. The least rank that is
// chosen is found byte by byte, by counting.
#include "common.glsl"

const uint THREADS = 128;
layout(local_size_x = THREADS) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_token;
  uint block;
  uint most_blocks;
  uint rank_stride;
  uint most_chosen;
  uint out_stride;
} p;

layout(std430, binding = 1) readonly buffer List { uint list[]; };
layout(std430, binding = 2) readonly buffer Ranks { uint ranks[]; };
layout(std430, binding = 3) writeonly buffer Out { float chosen[]; };

shared uint counts[256];
shared uvec2 found[THREADS];  // In each thread's blocks: those above the least rank, and those at it.

void main() {
  const uint thread = gl_LocalInvocationID.x, token = p.first_token + gl_WorkGroupID.x;
  const uint row = gl_WorkGroupID.x * p.rank_stride;
  const uint blocks = min((list[2 * token] + 1) / p.block, p.most_blocks);
  uint least = 0;
  uint left = min(blocks, p.most_chosen);  // To choose among the ranks that begin as `least` does.
  [[dont_unroll]] for (int shift = 24; shift >= 0; shift -= 8) {
    counts[thread] = 0;
    counts[THREADS + thread] = 0;
    barrier();
    for (uint i = thread; i < blocks; i += THREADS) {
      const uint rank = ranks[row + i];
      if ((rank ^ least) >> shift < 256) atomicAdd(counts[rank >> shift & 255u], 1);
    }
    barrier();
    uint digit = 255;
    for (; digit > 0 && counts[digit] < left; --digit) left -= counts[digit];
    least |= digit << shift;
    barrier();
  }

  const uint each = (blocks + THREADS - 1) / THREADS;
  const uint begin = min(blocks, thread * each), end = min(blocks, begin + each);
  uvec2 own = uvec2(0);
  for (uint i = begin; i < end; ++i) own += uvec2(ranks[row + i] > least, ranks[row + i] == least);
  found[thread] = own;
  barrier();
  uvec2 before = uvec2(0);
  for (uint i = 0; i < thread; ++i) before += found[i];
  for (uint i = begin; i < end; ++i) {
    const uint rank = ranks[row + i];
    if (rank > least || (rank == least && before.y < left)) {
      chosen[token * p.out_stride + min(before.x + min(before.y, left), p.most_chosen - 1)] = float(i);
    }
    before += uvec2(rank > least, rank == least);
  }
}
