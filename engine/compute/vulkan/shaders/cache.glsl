// A head is cached as WORDS words: its elements, and in Q8_0 then a scale for each 32 of them.
// Threads go across positions for keys and across elements for values, so keys are stored as
// [head][tile][word][position in the tile], and after them values as [head][position][word].
layout(constant_id = 0) const uint PER_WORD = 2;  // 1 in F32, 2 in F16, 4 in Q8_0.
layout(constant_id = 1) const uint HEAD_SIZE = 64;
layout(constant_id = 2) const uint VALUES_IN_KEYS = 0;  // As in CacheShape.

const uint VALUE_SIZE = VALUES_IN_KEYS != 0 ? VALUES_IN_KEYS : HEAD_SIZE;
const uint TILE = 64;
const uint PAGE = 256;
const uint QUADS = (HEAD_SIZE + 3) / 4;
const uint CODE_WORDS = 4 * QUADS / PER_WORD;
const uint WORDS = CODE_WORDS + (PER_WORD == 4 ? (QUADS + 7) / 8 : 0);

// For each token its position and where its page table starts, and then the tables.
layout(std430, binding = 1) readonly buffer List { uint list[]; };
layout(std430, binding = 2) buffer Cache { uint cache[]; };

// A damaged list is reported by its checksum, and until then must not lead out of any buffer.
uint position_of(uint token) { return min(list[2 * token], p.last_position); }

uint place_of(uint token, uint position) {
  const uint page = list[min(list[2 * token + 1] + position / PAGE, list.length() - 1)];
  return min(page, p.capacity / PAGE - 1) * PAGE + position % PAGE;
}

// Where word 0 is. Heads count from the first that is bound.
uint key_at(uint head, uint place) { return (head * p.capacity + place / TILE * TILE) * WORDS + place % TILE; }
uint value_at(uint head, uint place) { return ((p.kv_heads + head) * p.capacity + place) * WORDS; }
