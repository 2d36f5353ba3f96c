#version 450
// Attention for a tile of queries that read the same keys and values: heads of one token, or tokens
// of one sequence. The queries and their weights are in shared memory, so a key or value is loaded
// once for all of them.
#include "spans.glsl"

layout(constant_id = 3) const uint QUERIES = 1;
layout(constant_id = 4) const uint THREADS = 64;
layout(local_size_x_id = 4) in;
layout(constant_id = 5) const uint KEY_DEPTH = 1;  // Quads that are loaded at once; divides QUADS.
layout(constant_id = 6) const uint VALUE_DEPTH = 1;  // Positions that are; divides 16.
// Whether it also rotates the queries and the token's own key, and stores that with its value.
layout(constant_id = 7) const uint STORES = 0;
// Whether the token sees only the keys that a Sparsity lists. Then the tile is of heads.
layout(constant_id = 8) const uint SPARSE = 0;

layout(std430, binding = 3) readonly buffer Queries { float queries[]; };
layout(std430, binding = 4) writeonly buffer Out { float outputs[]; };  // Or the spans' summaries.
layout(std430, binding = 5) readonly buffer NewKeys { float new_keys[]; };  // Or the chosen blocks.
layout(std430, binding = 6) readonly buffer NewValues { float new_values[]; };

const uint OWN = (VALUE_SIZE + THREADS - 1) / THREADS;  // A thread's elements of a value.

shared vec4 query_quads[QUADS * QUERIES];
shared float weights[SPAN * QUERIES];  // By position, then by query.
shared float peaks[16 * QUERIES];      // By position modulo 16, then by query.
shared float totals[16 * QUERIES];
shared vec2 by_query[QUERIES];
shared uint new_words[STORES * 2 * WORDS + 1];  // So that no workgroup reads what another writes.
shared uint listed_places[SPARSE * SPAN + 1];

uint kv_head;
uint first_token;
uint first_head;
uvec2 heads;  // Those of the KV head that the shard has.
uint new_place;

// Queries outside the shard or the batch repeat the nearest one inside.
uint head_of(uint query) { return clamp(first_head + p.across_heads * query, heads.x, heads.y - 1); }
uint token_of(uint query) { return min(first_token + (1 - p.across_heads) * query, p.end_token - 1); }
bool exists(uint query) { return head_of(query) + token_of(query) == first_head + first_token + query; }

uint partner_of(uint i) { return i < p.pairs ? i + p.pairs : i < 2 * p.pairs ? i - p.pairs : i; }

float rotated(uint i, float own, float partner) {
  if (i >= 2 * p.pairs) return own;
  const uint at = first_token * p.angles_stride + min(i, partner_of(i));
  const float with_cosine = own * table[at], with_sine = partner * table[at + p.pairs];
  return checked(i < p.pairs ? with_cosine - with_sine : with_cosine + with_sine, p.operation);
}

float new_element(bool is_value, uint i) {
  const uint at = first_token * p.kv_stride + (p.first_kv_head + kv_head) * HEAD_SIZE;
  return is_value ? new_values[at + i] : rotated(i, new_keys[at + i], new_keys[at + partner_of(i)]);
}

void put_word(bool is_value, uint word, uint bits) {
  new_words[is_value ? WORDS + word : word] = bits;
  cache[is_value ? value_at(kv_head, new_place) + word : key_at(kv_head, new_place) + word * TILE] = bits;
}

#include "cache_rounding.glsl"

uint key_word(uint place, uint word) {
  const uint stored = cache[key_at(kv_head, place) + word * TILE];
  if (STORES == 0) return stored;
  return place == new_place ? new_words[word] : stored;
}

uint value_word(uint place, uint word) {
  if (VALUES_IN_KEYS != 0) return key_word(place, word);
  const uint stored = cache[value_at(kv_head, place) + word];
  if (STORES == 0) return stored;
  return place == new_place ? new_words[WORDS + word] : stored;
}

vec4 key_quad(uint place, uint quad) {
  const uint word = 4 / PER_WORD * quad;
  if (PER_WORD == 4) {
    return vec4(signed_bytes(key_word(place, word))) * uintBitsToFloat(key_word(place, CODE_WORDS + quad / 8));
  }
  if (PER_WORD == 2) return vec4(widened(key_word(place, word)), widened(key_word(place, word + 1)));
  return uintBitsToFloat(uvec4(key_word(place, word), key_word(place, word + 1), key_word(place, word + 2),
                               key_word(place, word + 3)));
}

float value_element(uint place, uint i) {
  const uint word = value_word(place, i / PER_WORD);
  if (PER_WORD == 1) return uintBitsToFloat(word);
  if (PER_WORD == 2) return widened(word >> 16 * (i % 2)).x;
  return float(int(word << 24 - 8 * (i % 4)) >> 24) * uintBitsToFloat(value_word(place, CODE_WORDS + i / 32));
}

void start_tile() {
  const uint tiles = (p.per_kv_head + QUERIES - 1) / QUERIES;
  first_head = p.across_heads == 0 ? p.first_head + gl_WorkGroupID.x
                                   : (p.first_head / p.per_kv_head + gl_WorkGroupID.x / tiles) * p.per_kv_head +
                                         gl_WorkGroupID.x % tiles * QUERIES;
  first_token = p.first_token + gl_WorkGroupID.y * (p.across_heads == 0 ? QUERIES : 1);
  const uint group = first_head / p.per_kv_head;
  kv_head = group - p.first_kv_head;
  heads = uvec2(max(p.first_head, group * p.per_kv_head), min(p.end_head, (group + 1) * p.per_kv_head));
  new_place = place_of(first_token, position_of(first_token));
}

void load_queries() {
  [[dont_unroll]] for (uint item = gl_LocalInvocationID.x; item < QUADS * QUERIES; item += THREADS) {
    const uint query = item / QUADS, quad = item % QUADS;
    const uint at = token_of(query) * p.query_stride + head_of(query) * HEAD_SIZE;
    vec4 q = vec4(0);
    [[unroll]] for (uint k = 0; k < 4; ++k) {
      const uint i = 4 * quad + k;
      if (i < HEAD_SIZE) q[k] = STORES == 0 ? queries[at + i] : rotated(i, queries[at + i], queries[at + partner_of(i)]);
    }
    query_quads[quad * QUERIES + query] = floored(q);
  }
}

#include "entries.glsl"

// Of one of the `count` keys that the token sees.
uint listed_place(uint index, uint count) {
  const uint end = position_of(first_token) + 1;
  const uint each = p.entry_pages != 0 ? 1 : p.block, nth = index / each;
  if (nth >= blocks_seen(end)) return place_of(first_token, end + index - count);
  const uint block = p.chosen_stride != 0 ? uint(new_keys[first_token * p.chosen_stride + nth]) : nth;
  const uint own = min(block, end / p.block - 1);
  return p.entry_pages != 0 ? p.first_entry + entry_place(p.entry_list, first_token, own)
                            : place_of(first_token, own * each + index % each);
}

uint place_in(uint page, uint i) { return SPARSE != 0 ? listed_places[i] : page + i; }

// Of the positions `first` to `last` of the page that starts at the place `page`.
void score(uint page, uint first, uint last) {
  [[dont_unroll]] for (uint i = first + gl_LocalInvocationID.x; i < last; i += THREADS) {
    float scores[QUERIES];
    [[unroll]] for (uint q = 0; q < QUERIES; ++q) scores[q] = 0;
    [[dont_unroll]] for (uint quad = 0; quad < QUADS; quad += KEY_DEPTH) {
      [[unroll]] for (uint d = 0; d < KEY_DEPTH; ++d) {
        const vec4 key = key_quad(place_in(page, i), quad + d);
        [[unroll]] for (uint q = 0; q < QUERIES; ++q) scores[q] = fold(query_quads[(quad + d) * QUERIES + q], key, scores[q]);
      }
    }
    [[unroll]] for (uint q = 0; q < QUERIES; ++q) weights[i * QUERIES + q] = scores[q];
  }
}

float largest_score(uint query) {
  float largest = LOWEST;
  [[unroll]] for (uint lane = 0; lane < 16; ++lane) largest = max(largest, peaks[lane * QUERIES + query]);
  return largest;
}

// Turns the scores into weights, which are 0 where a query does not see, in whole groups of 16.
void softmax(uint start, uint first, uint last) {
  const uint query = gl_LocalInvocationID.x % QUERIES;
  const uvec2 seen = seen_by(token_of(query));
  [[dont_unroll]] for (uint lane = gl_LocalInvocationID.x / QUERIES; lane < 16; lane += THREADS / QUERIES) {
    float peak = LOWEST;
    [[dont_unroll]] for (uint i = first / 16 * 16 + lane; i < last; i += 16) {
      if (start + i >= seen.x && start + i < seen.y) peak = max(peak, checked(weights[i * QUERIES + query], p.operation));
    }
    peaks[lane * QUERIES + query] = peak;
  }
  barrier();
  [[dont_unroll]] for (uint lane = gl_LocalInvocationID.x / QUERIES; lane < 16; lane += THREADS / QUERIES) {
    const float largest = largest_score(query);
    float total = 0;
    [[dont_unroll]] for (uint i = first / 16 * 16 + lane; i < last + lane; i += 16) {
      const bool is_seen = start + i >= seen.x && start + i < seen.y;
      const float weight = is_seen ? softmax_weight(weights[i * QUERIES + query], largest, p.score_scale) : 0;
      weights[i * QUERIES + query] = weight;
      total += weight;
    }
    totals[lane * QUERIES + query] = total;
  }
}

vec2 largest_and_total(uint query) {
  float lanes[16];
  [[unroll]] for (uint lane = 0; lane < 16; ++lane) lanes[lane] = totals[lane * QUERIES + query];
  return vec2(largest_score(query), tree_sum(lanes));
}

float sums[QUERIES * OWN];  // Of a span, by query and then by element.

void weigh_values(uint page, uint first, uint last) {
  [[unroll]] for (uint i = 0; i < QUERIES * OWN; ++i) sums[i] = 0;
  const uint from = gl_LocalInvocationID.x < VALUE_SIZE ? first / VALUE_DEPTH * VALUE_DEPTH : last;
  [[dont_unroll]] for (uint i = from; i < last; i += VALUE_DEPTH) {
    [[unroll]] for (uint item = 0; item < VALUE_DEPTH * OWN; ++item) {
      const uint at = i + item / OWN, k = item % OWN;
      const float value = value_element(place_in(page, clamp(at, first, last - 1)), min(gl_LocalInvocationID.x + k * THREADS, VALUE_SIZE - 1));
      [[unroll]] for (uint q = 0; q < QUERIES; ++q) sums[q * OWN + k] = fused(weights[at * QUERIES + q], value, sums[q * OWN + k]);
    }
  }
}

// One sum at a time, moving the others up, so that they stay in registers.
void write_sums() {
  [[dont_unroll]] for (uint item = 0; item < QUERIES * OWN; ++item) {
    const uint query = item / OWN, i = gl_LocalInvocationID.x + item % OWN * THREADS;
    const uint token = token_of(query), head = head_of(query);
    const uint at = p.spans != 0 ? summary_at(token, head, gl_WorkGroupID.z) : token * p.out_stride + head * VALUE_SIZE;
    if (exists(query) && i < VALUE_SIZE) {
      outputs[at + i] = checked(p.spans != 0 ? sums[0] : divided(sums[0], by_query[query].y), p.operation);
      if (p.spans != 0 && i == 0) {
        outputs[at + VALUE_SIZE] = by_query[query].x;
        outputs[at + VALUE_SIZE + 1] = by_query[query].y;
      }
    }
    [[unroll]] for (uint k = 0; k < QUERIES * OWN - 1; ++k) sums[k] = sums[k + 1];
  }
}

void main() {
  const uint thread = gl_LocalInvocationID.x;
  start_tile();
  const uvec2 seen = uvec2(seen_by(first_token).x, seen_by(token_of(QUERIES - 1)).y);
  const uint first_span = seen.x / SPAN + gl_WorkGroupID.z;
  const uint end = p.spans != 0 ? min(seen.y, (first_span + 1) * SPAN) : seen.y;
  if (first_span * SPAN >= end) return;
  load_queries();
  if (STORES != 0) {
    [[dont_unroll]] for (uint i = end == seen.y ? thread : 2 * QUADS; i < 2 * QUADS; i += THREADS) store_quad(i >= QUADS, i % QUADS);
  }
  barrier();

  // For the query that has this thread's number.
  vec2 whole = p.spans != 0 ? vec2(LOWEST, 0) : start_of(head_of(thread));
  float whole_sums[QUERIES * OWN];
  [[unroll]] for (uint i = 0; i < QUERIES * OWN; ++i) whole_sums[i] = 0;
  [[dont_unroll]] for (uint start = first_span * SPAN; start < end; start += SPAN) {
    const uint page = place_of(first_token, start);
    const uint first = max(seen.x, start) - start, last = min(end - start, SPAN);
    if (SPARSE != 0) {
      [[dont_unroll]] for (uint i = thread; i < last; i += THREADS) listed_places[i] = listed_place(start + i, seen.y);
      barrier();
    }
    score(page, first, last);
    barrier();
    softmax(start, first, last);
    barrier();
    if (thread < QUERIES) by_query[thread] = merge_totals(whole, largest_and_total(thread));
    weigh_values(page, first, last);
    barrier();
    [[unroll]] for (uint i = 0; i < QUERIES * OWN; ++i) {
      whole_sums[i] = merged(whole_sums[i], by_query[i / OWN].x, sums[i], by_query[i / OWN].y);
    }
  }
  barrier();
  if (thread < QUERIES) by_query[thread] = whole;
  barrier();
  // Merging a lone span only floors its sums, as the next merge would anyway.
  [[unroll]] for (uint i = 0; i < QUERIES * OWN; ++i) sums[i] = whole_sums[i];
  write_sums();
}
