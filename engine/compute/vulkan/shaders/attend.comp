#version 450
// Attention for one head of one token. Each span of 256 absolute positions has a softmax of its own,
// and the spans are merged in order. So the bits are the same whether one workgroup does all spans,
// as in a prompt, or each span has its own, as in flash decoding, which fills a GPU for one token.
#include "common.glsl"
#include "arithmetic.glsl"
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
const uint OWN = (HEAD_SIZE + TILE - 1) / TILE;  // A thread has every 64th element of the values.
const float LOWEST = -3e38;

shared vec4 query[QUADS];
shared float weights[SPAN];
shared float peaks[TILE];
shared float totals[16];

// A softmax's largest score, and its weights and weighted values relative to that.
struct Summary {
  float largest;
  float total;
  float sums[16];  // The first OWN.
};

vec4 key_quad(uint at, uint quad) {
  if (PER_WORD == 4) {
    return vec4(signed_bytes(keys[at + quad * TILE])) * uintBitsToFloat(keys[at + (CODE_WORDS + quad / 8) * TILE]);
  }
  at += 4 / PER_WORD * quad * TILE;
  if (PER_WORD == 2) return vec4(widened(keys[at]), widened(keys[at + TILE]));
  return uintBitsToFloat(uvec4(keys[at], keys[at + TILE], keys[at + 2 * TILE], keys[at + 3 * TILE]));
}

float value_element(uint at, uint i) {
  const uint word = values[at + i / PER_WORD];
  if (PER_WORD == 1) return uintBitsToFloat(word);
  if (PER_WORD == 2) return widened(word >> 16 * (i % 2)).x;
  return float(int(word << 24 - 8 * (i % 4)) >> 24) * uintBitsToFloat(values[at + CODE_WORDS + i / 32]);
}

uint own_element(uint k) { return min(gl_LocalInvocationID.x + k * TILE, HEAD_SIZE - 1); }

Summary nothing() {
  Summary none;
  none.largest = LOWEST;
  none.total = 0;
  [[unroll]] for (uint k = 0; k < OWN; ++k) none.sums[k] = 0;
  return none;
}

void merge(inout Summary whole, Summary span) {
  const float largest = max(whole.largest, span.largest);
  const float whole_weight = whole.total == 0 ? 0 : softmax_weight(whole.largest, largest, p.score_scale);
  const float span_weight = softmax_weight(span.largest, largest, p.score_scale);
  whole.largest = largest;
  whole.total = merged(whole.total, whole_weight, span.total, span_weight);
  [[unroll]] for (uint k = 0; k < OWN; ++k) {
    whole.sums[k] = merged(whole.sums[k], whole_weight, span.sums[k], span_weight);
  }
}

// Leaves the scores of the positions `first` to `last` of a page in `weights`. Returns the largest.
float score_span(uint kv_head, uint page, uint first, uint last) {
  float largest = LOWEST;
  [[dont_unroll]] for (uint i = first + gl_LocalInvocationID.x; i < last; i += TILE) {
    const uint key = key_at(kv_head, page + i, p.capacity);
    float score = 0;
    [[dont_unroll]] for (uint quad = 0; quad < QUADS; ++quad) score = fold(query[quad], key_quad(key, quad), score);
    weights[i] = checked(score, p.operation);
    largest = max(largest, score);
  }
  peaks[gl_LocalInvocationID.x] = largest;
  barrier();
  [[dont_unroll]] for (uint i = 0; i < min(TILE, last - first); ++i) largest = max(largest, peaks[i]);
  return largest;
}

Summary attend_to(uint kv_head, uint span, uint begin, uint end) {
  const uint thread = gl_LocalInvocationID.x;
  const uint page = place_of(0, positions[p.table + span], p.capacity);
  const uint first = max(begin, span * SPAN) - span * SPAN;
  const uint last = min(end - span * SPAN, SPAN);
  Summary own = nothing();
  own.largest = score_span(kv_head, page, first, last);
  [[dont_unroll]] for (uint i = first + thread; i < last; i += TILE) {
    weights[i] = softmax_weight(weights[i], own.largest, p.score_scale);
  }
  barrier();

  float total = 0;
  [[dont_unroll]] for (uint i = thread < 16 ? first + (thread - first) % 16 : last; i < last; i += 16) total += weights[i];
  if (thread < 16) totals[thread] = total;
  [[dont_unroll]] for (uint i = thread < HEAD_SIZE ? first : last; i < last; ++i) {
    const uint value = value_at(kv_head, page + i, p.capacity);
    [[unroll]] for (uint k = 0; k < OWN; ++k) {
      own.sums[k] = fused(weights[i], value_element(value, own_element(k)), own.sums[k]);
    }
  }
  barrier();
  own.total = tree_sum(totals);
  return own;
}

uint summary_at(uint span) { return (gl_WorkGroupID.x * p.spans + span) * (HEAD_SIZE + 2); }

Summary read_summary(uint span) {
  const uint at = summary_at(span);
  Summary found;
  found.largest = inputs[at + HEAD_SIZE];
  found.total = inputs[at + HEAD_SIZE + 1];
  [[unroll]] for (uint k = 0; k < OWN; ++k) found.sums[k] = inputs[at + own_element(k)];
  return found;
}

void write_sums(Summary own, uint at) {
  [[unroll]] for (uint k = 0; k < OWN; ++k) {
    const uint i = gl_LocalInvocationID.x + k * TILE;
    const float sum = PART == ONE_SPAN ? own.sums[k] : divided(own.sums[k], own.total);
    if (i < HEAD_SIZE) outputs[at + i] = checked(sum, p.operation);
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
      query[quad] = floored(q);
    }
    barrier();
  }

  if (PART == ONE_SPAN) {
    const uint span = min(begin / SPAN + gl_WorkGroupID.z, (end - 1) / SPAN);
    const Summary own = attend_to(kv_head, span, begin, end);
    write_sums(own, summary_at(span));
    if (gl_LocalInvocationID.x == 0) {
      outputs[summary_at(span) + HEAD_SIZE] = own.largest;
      outputs[summary_at(span) + HEAD_SIZE + 1] = own.total;
    }
    return;
  }
  Summary whole = nothing();
  [[dont_unroll]] for (uint span = begin / SPAN; span * SPAN < end; ++span) {
    merge(whole, PART == MERGE ? read_summary(span) : attend_to(kv_head, span, begin, end));
  }
  write_sums(whole, row);
}
