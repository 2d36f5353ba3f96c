// A head is cached as WORDS words: its elements, and in Q8_0 then a scale for each 32 of them.
// Threads go across positions for keys and across elements for values, so keys are stored as
// [head][tile][word][position in the tile], and values as [head][position][word].
layout(constant_id = 0) const uint PER_WORD = 2;  // 1 in F32, 2 in F16, 4 in Q8_0.
layout(constant_id = 1) const uint HEAD_SIZE = 64;

const uint TILE = 64;
const uint PAGE = 256;
const uint QUADS = (HEAD_SIZE + 3) / 4;
const uint CODE_WORDS = 4 * QUADS / PER_WORD;
const uint WORDS = CODE_WORDS + (PER_WORD == 4 ? (QUADS + 7) / 8 : 0);

// Where the cache keeps a position, given the page that its table lists. A damaged table cannot
// point past the `capacity`, which is a whole number of pages.
uint place_of(uint position, uint page, uint capacity) {
  return min(page, capacity / PAGE - 1) * PAGE + position % PAGE;
}

// Where word 0 is.
uint key_at(uint head, uint place, uint capacity) {
  return (head * capacity + place / TILE * TILE) * WORDS + place % TILE;
}
uint value_at(uint head, uint place, uint capacity) {
  return (head * capacity + place) * WORDS;
}
