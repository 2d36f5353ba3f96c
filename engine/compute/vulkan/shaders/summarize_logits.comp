#version 450
// definition::summarize_block. The host reports logits that are not finite, so they are only counted.
#include "logit_blocks.glsl"

shared float weights[BLOCK];
shared float lane_sums[16];
shared uint non_finite, largest_key, first_largest, hashes[2];

// Integers in the order of the floats, and back.
uint key_of(float x) { return floatBitsToUint(x) ^ (floatBitsToInt(x) < 0 ? ~0u : 0x80000000u); }
float float_of(uint key) { return uintBitsToFloat(key ^ (int(key) < 0 ? 0x80000000u : ~0u)); }

float query_float(uint field) { return uintBitsToFloat(queries[p.query + field]); }

uint draw() {
  const uint lane = drawn_index(lane_sums, query_float(FRACTIONS));
  float in_lane[16];
  [[unroll]] for (uint i = 0; i < 16; ++i) in_lane[i] = weights[16 * i + lane];
  return 16 * drawn_index(in_lane, query_float(FRACTIONS + 1)) + lane;
}

void write_summary() {
  const uint chosen = p.draws != 0 ? draw() : first_largest;
  const uint at = block_at(gl_WorkGroupID.x);
  summaries[at] = non_finite;
  summaries[at + 1] = floatBitsToUint(float_of(largest_key));
  summaries[at + 2] = floatBitsToUint(tree_sum(lane_sums));
  summaries[at + 3] = chosen;
  summaries[at + 4] = floatBitsToUint(floored(raw_logit(gl_WorkGroupID.x * BLOCK + chosen)));
  summaries[at + 5] = p.hashes != 0 ? hashes[0] : 0;
  summaries[at + 6] = p.hashes != 0 ? hashes[1] : 0;
  if (gl_WorkGroupID.x != 0) return;
  const uint named = queries[p.query + NAMED];
  summaries[p.summary + NAMED_LOGIT] = named < p.vocabulary ? floatBitsToUint(floored(raw_logit(named))) : 0;
  summaries[p.summary + CANDIDATE_COUNT] = 0;
}

void main() {
  const uint thread = gl_LocalInvocationID.x;
  if (thread == 0) {
    non_finite = largest_key = hashes[0] = hashes[1] = 0;
    first_largest = BLOCK;
  }
  barrier();
  float changed[OWN];
  uvec4 own = uvec4(0);  // This thread's part of the count, the largest key and the two hashes.
  [[unroll]] for (uint k = 0; k < OWN; ++k) {
    changed[k] = changed_logit_of(id_of(k));
    const uint bits = floatBitsToUint(raw_logit(id_of(k))), index = id_of(k) % BLOCK;
    const uint mixed = logit_hash(bits, index);
    if (id_of(k) >= p.vocabulary) continue;
    own += uvec4(is_finite_word(bits) ? 0 : 1, 0, mixed, hash_mix(mixed, index));
    own.y = max(own.y, key_of(changed[k]));
  }
  if (own.x != 0) atomicAdd(non_finite, own.x);
  atomicMax(largest_key, own.y);
  atomicAdd(hashes[0], own.z);
  atomicAdd(hashes[1], own.w);
  barrier();
  [[unroll]] for (uint k = 0; k < OWN; ++k) {
    const bool exists = id_of(k) < p.vocabulary;
    if (exists && key_of(changed[k]) == largest_key) atomicMin(first_largest, id_of(k) % BLOCK);
    weights[id_of(k) % BLOCK] =
        exists && p.weighs != 0 ? logit_weight(changed[k], float_of(largest_key), query_float(SCALE)) : 0;
  }
  barrier();
  if (thread < 16) {
    float sum = 0;
    [[unroll]] for (uint i = 0; i < 16; ++i) sum += weights[16 * i + thread];
    lane_sums[thread] = sum;
  }
  barrier();
  if (thread == 0) write_summary();
}
