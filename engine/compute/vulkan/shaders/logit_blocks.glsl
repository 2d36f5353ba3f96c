// What the shaders for compute/logit_blocks.h share. A workgroup has one block of the vocabulary.
#include "common.glsl"
#include "arithmetic.glsl"

const uint THREADS = 64, BLOCK = 256, OWN = BLOCK / THREADS;

layout(local_size_x = THREADS) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint row;  // These three say where things start, in words.
  uint query;
  uint summary;
  uint vocabulary;
  uint weighs;
  uint draws;
  uint hashes;
  uint candidate_rank;
} p;

// What changes from token to token is not pushed, so that the commands can be replayed. A query ends
// with its changes, each an id and an amount.
const uint SCALE = 0, FRACTIONS = 1, NAMED = 3, CHANGE_COUNT = 4, CHANGES = 5;
// A summary ends with the blocks' BlockSummary, and then any Candidate.
const uint NAMED_LOGIT = 0, CANDIDATE_COUNT = 1, BLOCKS = 2, BLOCK_WORDS = 7;

layout(std430, binding = 1) readonly buffer Logits { float logits[]; };
layout(std430, binding = 2) readonly buffer Queries { uint queries[]; };
layout(std430, binding = 3) buffer Summaries { uint summaries[]; };

uint id_of(uint own) { return gl_WorkGroupID.x * BLOCK + own * THREADS + gl_LocalInvocationID.x; }
uint block_at(uint block) { return p.summary + BLOCKS + block * BLOCK_WORDS; }
float raw_logit(uint id) { return logits[p.row + min(id, p.vocabulary - 1)]; }

float changed_logit_of(uint id) {
  const uint changes = p.query + CHANGES;
  // The room for them bounds a count that was damaged on its way.
  const uint count = min(queries[p.query + CHANGE_COUNT], (uint(queries.length()) - changes) / 2);
  float amount = 0;
  for (uint low = 0, high = count; low < high;) {
    const uint middle = (low + high) / 2;
    const uint found = queries[changes + 2 * middle];
    if (found == id) amount = uintBitsToFloat(queries[changes + 2 * middle + 1]);
    if (found <= id) low = middle + 1;
    if (found >= id) high = middle;
  }
  return changed_logit(raw_logit(id), amount);
}
