#version 450
// Attention for one head of one token. Positions are cut into spans of 256, and those into tiles
// with an online softmax; the spans' results are merged in order. All cuts are at absolute
// positions, so the bits are the same whether one workgroup does all spans, as in a prompt, or each
// span has its own, as in flash decoding, which fills a GPU for one token.
#include "common.glsl"
#include "cache.glsl"

const uint WHOLE = 0, ONE_SPAN = 1, MERGE = 2;
layout(constant_id = 2) const uint PART = WHOLE;

layout(local_size_x = 64) in;  // TILE
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_head;
  uint per_kv_head;
  uint first_kv_head;
  uint capacity;
  uint window;
  uint stride;
  float score_scale;
  uint first_token;
  uint spans;  // That each head has room for, between ONE_SPAN and MERGE.
  uint table;  // Where the page table starts, after the positions.
  uint last_position;
} p;

layout(std430, binding = 1) readonly buffer Positions { uint positions[]; };
layout(std430, binding = 2) readonly buffer In { float inputs[]; };  // Queries, or spans' results.
layout(std430, binding = 3) writeonly buffer Out { float outputs[]; };
layout(std430, binding = 4) readonly buffer Keys { uint keys[]; };
layout(std430, binding = 5) readonly buffer Values { uint values[]; };

const uint SPAN = PAGE;
// For the values, the threads are TEAMS of QUADS; position i belongs to team i mod TEAMS.
const uint TEAMS = QUADS < TILE ? TILE / QUADS : 1;
const uint OWN_QUADS = (QUADS + TILE - 1) / TILE;
const float LOWEST = -3e38;

shared vec4 query[QUADS];
shared float scores[TILE];
shared float weights[TILE];
shared vec4 team_sums[TEAMS * QUADS];
shared float team_totals[TEAMS];

// The online softmax's state: the largest score, and the weights and weighted values relative to
// it.
struct Summary {
  float largest;
  float total;
  vec4 sums[4];  // The first OWN_QUADS.
};

#define READ_QUAD(cache, at, step, quad)                                                         \
  (PER_WORD == 1 ? uintBitsToFloat(uvec4(cache[at + 4 * quad * step],                            \
                                         cache[at + (4 * quad + 1) * step],                      \
                                         cache[at + (4 * quad + 2) * step],                      \
                                         cache[at + (4 * quad + 3) * step]))                     \
   : PER_WORD == 2 ? vec4(unpackHalf2x16(cache[at + 2 * quad * step]),                           \
                          unpackHalf2x16(cache[at + (2 * quad + 1) * step]))                     \
                   : (bytes_of(cache[at + quad * step]) - 128) *                                 \
                         uintBitsToFloat(cache[at + (CODE_WORDS + quad / 8) * step]))

uint own_quad(uint k) { return min(gl_LocalInvocationID.x % QUADS + k * TILE, QUADS - 1); }

Summary nothing() {
  return Summary(LOWEST, 0, vec4[4](vec4(0), vec4(0), vec4(0), vec4(0)));
}

float weight_of(float score, float largest) {
  const float exponent = (max(score, -1e38) - largest) * p.score_scale;
  return exponent > -80 ? exp(exponent) : 0;
}

void raise(inout Summary own, float largest) {
  const float fading = own.largest == LOWEST ? 0 : weight_of(own.largest, largest);
  own.largest = largest;
  own.total *= fading;
  [[unroll]] for (uint k = 0; k < OWN_QUADS; ++k) own.sums[k] *= fading;
}

void merge(inout Summary whole, Summary span) {
  raise(whole, max(whole.largest, span.largest));
  raise(span, whole.largest);
  whole.total += span.total;
  [[unroll]] for (uint k = 0; k < OWN_QUADS; ++k) whole.sums[k] += span.sums[k];
}

// The positions from `first` to `last` of the tile that the cache keeps at `tile`.
void add_tile(inout Summary own, uint kv_head, uint tile, uint first, uint last) {
  const uint thread = gl_LocalInvocationID.x;
  const uint key = key_at(kv_head, tile + clamp(thread, first, last - 1), p.capacity);
  float score = 0;
  [[dont_unroll]] for (uint eight = 0; eight < QUADS; eight += 8) {
    [[unroll]] for (uint i = 0; i < 8; ++i) {
      const uint quad = eight + i;
      if (QUADS % 8 == 0 || quad < QUADS) score = fold(query[quad], READ_QUAD(keys, key, TILE, quad), score);
    }
  }
  scores[thread] = checked(score, p.operation);
  barrier();

  float largest = own.largest;
  for (uint i = first; i < last; ++i) largest = max(largest, scores[i]);
  weights[thread] = weight_of(score, largest);
  raise(own, largest);
  barrier();

  const uint team = thread / QUADS;
  const uint start = first + (team + TEAMS - first % TEAMS) % TEAMS;
  for (uint i = team < TEAMS ? start : TILE; i < last; i += TEAMS) {
    const float weight = weights[i];
    const uint value = value_at(kv_head, tile + i, p.capacity);
    own.total += weight;
    [[unroll]] for (uint k = 0; k < OWN_QUADS; ++k) {
      const uint quad = own_quad(k);
      own.sums[k] = fma(vec4(weight), READ_QUAD(values, value, 1, quad), own.sums[k]);
    }
  }
}

// Within one span.
Summary attend_to(uint kv_head, uint begin, uint end) {
  const uint thread = gl_LocalInvocationID.x;
  const uint page = positions[p.table + begin / PAGE];
  Summary own = nothing();
  [[dont_unroll]] for (uint tile = begin / TILE * TILE; tile < end; tile += TILE) {
    add_tile(own, kv_head, place_of(tile, page, p.capacity), max(begin, tile) - tile, min(end - tile, TILE));
  }
  [[unroll]] for (uint k = 0; k < OWN_QUADS; ++k) {
    if (thread + k * TILE < TEAMS * QUADS) team_sums[thread + k * TILE] = own.sums[k];
  }
  if (thread / QUADS < TEAMS && thread % QUADS == 0) team_totals[thread / QUADS] = own.total;
  barrier();
  Summary all = nothing();
  all.largest = own.largest;
  for (uint team = 0; team < TEAMS; ++team) {
    all.total += team_totals[team];
    [[unroll]] for (uint k = 0; k < OWN_QUADS; ++k) all.sums[k] += team_sums[team * QUADS + own_quad(k)];
  }
  return all;
}

uint summary_at(uint span) { return (gl_WorkGroupID.x * p.spans + span) * (4 * QUADS + 2); }

Summary read_summary(uint span) {
  const uint at = summary_at(span);
  Summary found = nothing();
  found.largest = inputs[at + 4 * QUADS];
  found.total = inputs[at + 4 * QUADS + 1];
  [[unroll]] for (uint k = 0; k < OWN_QUADS; ++k) {
    [[unroll]] for (uint i = 0; i < 4; ++i) found.sums[k][i] = inputs[at + 4 * own_quad(k) + i];
  }
  return found;
}

void write_sums(Summary own, uint at, uint count, bool divides) {
  [[unroll]] for (uint k = 0; k < OWN_QUADS; ++k) {
    const uint first = 4 * (gl_LocalInvocationID.x + k * TILE);
    const vec4 sum = divides ? own.sums[k] / own.total : own.sums[k];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      if (first + i < count) outputs[at + first + i] = checked(sum[i], p.operation);
    }
  }
}

void main() {
  const uint head = p.first_head + gl_WorkGroupID.x;
  const uint kv_head = head / p.per_kv_head - p.first_kv_head;
  const uint token = p.first_token + gl_WorkGroupID.y;
  const uint row = token * p.stride + head * HEAD_SIZE;
  const uint end = min(positions[token], p.last_position) + 1;
  const uint begin = p.window != 0 && end > p.window ? end - p.window : 0;
  if (PART != MERGE) {
    for (uint quad = gl_LocalInvocationID.x; quad < QUADS; quad += TILE) {
      vec4 q;
      [[unroll]] for (uint i = 0; i < 4; ++i) q[i] = 4 * quad + i < HEAD_SIZE ? inputs[row + 4 * quad + i] : 0;
      query[quad] = q;
    }
    barrier();
  }

  if (PART == ONE_SPAN) {
    const uint span = min(begin / SPAN + gl_WorkGroupID.z, (end - 1) / SPAN);
    const Summary own = attend_to(kv_head, max(begin, span * SPAN), min(end, (span + 1) * SPAN));
    write_sums(own, summary_at(span), 4 * QUADS, false);
    if (gl_LocalInvocationID.x == 0) {
      outputs[summary_at(span) + 4 * QUADS] = own.largest;
      outputs[summary_at(span) + 4 * QUADS + 1] = own.total;
    }
    return;
  }
  Summary whole = nothing();
  [[dont_unroll]] for (uint span = begin / SPAN; span * SPAN < end; ++span) {
    if (PART == MERGE) {
      merge(whole, read_summary(span));
    } else {
      merge(whole, attend_to(kv_head, max(begin, span * SPAN), min(end, (span + 1) * SPAN)));
    }
  }
  write_sums(whole, row, HEAD_SIZE, true);
}
