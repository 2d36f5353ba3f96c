// Reads matrices as weight_format.h lays them out, a run of 32 weights at a time.
layout(constant_id = 0) const uint BITS = 4;
layout(constant_id = 1) const uint SCALING = 0;
layout(constant_id = 2) const uint ZERO_CODE = 0;
layout(constant_id = 3) const uint RUN_COUNTS = 1;
layout(constant_id = 4) const uint TABLE_0 = 0;
layout(constant_id = 5) const uint TABLE_1 = 0;
layout(constant_id = 6) const uint TABLE_2 = 0;
layout(constant_id = 7) const uint TABLE_3 = 0;

const uint UNSCALED = 0, BRAIN_FLOATS = 1, HALF_BY_RUN = 2, POWER_BY_RUN = 3, BYTE_BY_HALF = 4,
           BY_BLOCK = 5, TWO_STEPS = 6, INDEXED_FOURS = 7, INDEXED_EIGHTS = 8, INDEXED_TRITS = 9,
           STEP_AND_MIN = 10, TWO_STEPS_AND_MINS = 11;
const uint RUNS_IN_BLOCK = RUN_COUNTS & 255u;
const uint RUNS_IN_SCALE = RUN_COUNTS >> 8;  // Of a Tensor's own scales; 0 without them.
const bool HAS_HALVES = SCALING == BYTE_BY_HALF;
const uint PANEL_ROWS = 8;
const bool HAS_SHORT = SCALING == INDEXED_TRITS ? false : SCALING == BY_BLOCK ? false : SCALING >= HALF_BY_RUN;
const bool IS_INDEXED = SCALING - INDEXED_FOURS < 3;
const uint CODE_BITS = IS_INDEXED ? 4 : BITS;  // Once they are looked up.
const uint RECORD_WORDS = PANEL_ROWS * BITS + (HAS_SHORT ? PANEL_ROWS / 2 : 0);

layout(std430, binding = 1) readonly buffer Words { uint words[]; };
layout(std430, binding = 1) readonly buffer Quads { uvec4 quads[]; };

// A weight is scale * step * code - min_scale * min, as in IntegerBlock.
struct Run {
  uint codes[32];  // The first CODE_BITS of them.
  float scale;
  float min_scale;  // With HAS_HALVES, the scale of the second half.
  ivec2 steps;  // For each half of the run.
  ivec2 mins;
  float tensor_scale;
};

float tensor_scale_of(uint matrix, uint panel_words, uint row, uint index) {
  if (RUNS_IN_SCALE == 0) return 1;
  const uint from_end = (2 + index / max(RUNS_IN_SCALE, 1)) * PANEL_ROWS;
  return uintBitsToFloat(words[matrix + (row / PANEL_ROWS + 1) * panel_words - from_end + row % PANEL_ROWS]);
}

// Its nibbles in the low bits of four bytes; see code_books.h.
uint entry_of(uint book, uint index) {
  const uint entry = words[book + index / 2] >> 16 * (index & 1u) & 0xFFFFu;
  return (entry | entry << 12) & 0x0F0F0F0Fu;
}

// Replaces a run's indices and signs by codes of 4 bits.
void look_up_indices(inout Run run, uint own, uint book) {
  const uvec3 stored = uvec3(run.codes[0], run.codes[1], SCALING == INDEXED_FOURS ? run.codes[2] : run.codes[1]);
  const uint steps = SCALING == INDEXED_TRITS ? stored.y >> 16 : own >> 8;
  run.steps = 2 * (ivec2(steps, steps >> 4) & 15) + 1;
  run.scale *= run.min_scale;
  run.min_scale = 0;
  [[unroll]] for (uint eight = 0; eight < 4; ++eight) {
    uint signs = stored.z >> 8 * eight;
    uint levels;
    if (SCALING == INDEXED_FOURS) {
      const uint low = stored[eight / 2] >> 16 * (eight % 2), high = own >> 2 * eight;
      levels = entry_of(book, low & 255u | (high & 1u) << 8) | entry_of(book, low >> 8 & 255u | (high & 2u) << 7) << 4;
    } else {
      const uint high = SCALING == INDEXED_TRITS ? stored.y >> 4 * eight & 7u : own >> 2 * eight & 3u;
      const uint pairs = entry_of(book, stored.x >> 8 * eight & 255u | high << 8);
      levels = pairs & 0x03030303u | pairs << 2 & 0x30303030u;
      if (SCALING == INDEXED_TRITS) signs = 255 * (stored.y >> 4 * eight + 3 & 1u);
    }
    // A product holds four copies of the nibble, seven bits apart.
    const uvec2 spread = (uvec2(signs, signs >> 4) & 15u) * 0x00204081u & 0x01010101u;
    run.codes[eight] = levels | spread.x << 3 | spread.y << 7;
  }
}

// Of a matrix that starts at the word `matrix`, and has `rows` of `runs`.
Run load_run(uint matrix, uint rows, uint runs, uint panel_words, uint row, uint index) {
  const uint panel = matrix + row / PANEL_ROWS * panel_words, lane = row % PANEL_ROWS;
  Run run;
  const uint record = panel + index * RECORD_WORDS;
  [[unroll]] for (uint q = 0; q < BITS / 4; ++q) {
    const uvec4 quad = quads[record / 4 + q * PANEL_ROWS + lane];
    [[unroll]] for (uint i = 0; i < 4; ++i) run.codes[4 * q + i] = quad[i];
  }
  [[unroll]] for (uint i = BITS / 4 * 4; i < BITS; ++i) {
    run.codes[i] = words[record + i * PANEL_ROWS + lane];
  }
  uint own = 0;
  vec2 block = vec2(0);
  if (HAS_SHORT) own = words[record + BITS * PANEL_ROWS + lane / 2] >> 16 * (lane & 1u) & 0xFFFFu;
  if (SCALING >= BY_BLOCK) {
    const uint at = panel + runs * RECORD_WORDS + index / RUNS_IN_BLOCK * PANEL_ROWS + lane;
    block = widened(words[at]);
  }
  run.scale = block.x;
  run.min_scale = block.y;
  run.steps = run.mins = ivec2(1);
  if (SCALING == HALF_BY_RUN) run.scale = widened(own).x;
  if (SCALING == POWER_BY_RUN) run.scale = uintBitsToFloat(own << 16);
  if (HAS_HALVES) {
    const vec2 halves = widened((own & 255u) << 7 | own >> 8 << 23) * 128;
    run.scale = halves.x;
    run.min_scale = halves.y;
  }
  run.tensor_scale = tensor_scale_of(matrix, panel_words, row, index);
  if (SCALING == TWO_STEPS) run.steps = ivec2(int(own << 24), int(own << 16)) >> 24;
  if (SCALING == STEP_AND_MIN) {
    run.steps = ivec2(own & 255u);
    run.mins = ivec2(own >> 8);
  }
  if (SCALING == TWO_STEPS_AND_MINS) {
    run.steps = ivec2(own, own >> 8) & 15;
    run.mins = ivec2(own >> 4, own >> 12) & 15;
  }
  if (IS_INDEXED) look_up_indices(run, own, matrix + (rows + PANEL_ROWS - 1) / PANEL_ROWS * panel_words);
  return run;
}

uint looked_up(uint code) {
  const uint word = code < 8 ? (code < 4 ? TABLE_0 : TABLE_1) : (code < 12 ? TABLE_2 : TABLE_3);
  return word >> 8 * (code & 3u) & 255u;
}

// Codes 4j to 4j + 3 of a quantized run, as signed bytes. Unroll the loop over j.
uint four_codes(Run run, uint j) {
  if (CODE_BITS == 8) return run.codes[j] ^ 0x80808080u;
  uint bytes = 0;
  if ((CODE_BITS & 4u) != 0) bytes = run.codes[j / 2] >> 4 * (j % 2) & 0x0F0F0F0Fu;
  if ((CODE_BITS & 2u) != 0) {
    bytes |= (run.codes[(CODE_BITS & 4u) + j / 4] >> 2 * (j % 4) & 0x03030303u) << (CODE_BITS & 4u);
  }
  if ((CODE_BITS & 1u) != 0) bytes |= (run.codes[CODE_BITS & 6u] >> j & 0x01010101u) << (CODE_BITS & 6u);
  if (TABLE_0 != 0) {
    return looked_up(bytes & 15u) | looked_up(bytes >> 8 & 15u) << 8 |
           looked_up(bytes >> 16 & 15u) << 16 | looked_up(bytes >> 24) << 24;
  }
  // Subtracts ZERO_CODE from each byte, with no borrow between them.
  return ZERO_CODE == 0 ? bytes : bytes + (128 - ZERO_CODE) * 0x01010101u ^ 0x80808080u;
}

vec4 widened_e4m3(uint word) {
  const uvec4 codes = uvec4(word, word >> 8, word >> 16, word >> 24), magnitudes = codes & 127u;
  const uvec4 small = floatBitsToUint(vec4(magnitudes) * 0.001953125);  // 2^-9
  const uvec4 finite = mix((magnitudes << 20) + (120u << 23), small, lessThan(magnitudes, uvec4(8)));
  return uintBitsToFloat(mix(finite, uvec4(0x7FC00000u), equal(magnitudes, uvec4(127))) | (codes & 128u) << 24);
}

// The products are exact, so only the difference is rounded.
vec4 four_stored_weights(Run run, uint j) {
  if (BITS == 32) {
    return uintBitsToFloat(
        uvec4(run.codes[4 * j], run.codes[4 * j + 1], run.codes[4 * j + 2], run.codes[4 * j + 3]));
  }
  if (BITS == 16) {
    const uint a = run.codes[2 * j], b = run.codes[2 * j + 1];
    if (SCALING == UNSCALED) return vec4(widened(a), widened(b));
    return uintBitsToFloat(uvec4(a << 16, a & 0xFFFF0000u, b << 16, b & 0xFFFF0000u));
  }
  if (SCALING == UNSCALED) return widened_e4m3(run.codes[j]);
  if (HAS_HALVES) return (j < 4 ? run.scale : run.min_scale) * vec4(signed_bytes(four_codes(run, j)));
  precise vec4 weights = run.scale * float(run.steps[j / 4]) * vec4(signed_bytes(four_codes(run, j))) -
                         run.min_scale * float(run.mins[j / 4]);
  return weights;
}

// Weights 4j to 4j + 3 of a run.
vec4 four_weights(Run run, uint j) {
  const vec4 stored = four_stored_weights(run, j);
  return RUNS_IN_SCALE == 0 ? stored : floored(stored * run.tensor_scale);
}
