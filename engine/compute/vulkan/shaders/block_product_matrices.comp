#version 450
// A quantized matrix times many tokens, on the matrix units, whose int8 products are exact. Debian
// 12's glslc knows only NVIDIA's cooperative matrices, so spirv/khr_matrices.h makes Khronos's of them.
#pragma use_vulkan_memory_model
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_NV_cooperative_matrix : require
#extension GL_NV_integer_cooperative_matrix : require
#include "block_product.glsl"
#include "tiles.glsl"

// A subgroup has OWN_ROWS by OWN_TOKENS matrices of M by N.
layout(constant_id = 14) const uint M = 16;
layout(constant_id = 15) const uint N = 16;
layout(constant_id = 16) const uint K = 32;

#define Floats fcoopmatNV<32, gl_ScopeSubgroup, M, N>
#define Integers icoopmatNV<32, gl_ScopeSubgroup, M, N>

// A thread's elements of Floats or Integers: OpCooperativeMatrixLengthKHR, given a value for the type.
spirv_instruction(id = 4460) uint length_of(Floats like);
spirv_instruction(id = 4460) uint length_of(Integers like);

// A code times its step is too wide for a byte, so it is split into its low 7 bits and the rest. With
// the mins as a third plane, the matrix units then add up a whole block by themselves. Halves
// with scales of their own have a plane each, with zeros for the other.
const uint PLANES = HAS_HALVES ? 2 : SCALING >= STEP_AND_MIN ? 3 : SCALING >= TWO_STEPS ? 2 : 1;
const uint STRIDE = 8 * DEPTH + 4;  // In words, and padded against bank conflicts.
const uint CODE_WORDS = PLANES * ROWS * STRIDE;
const uint ROW_GROUPS = ROWS / (OWN_ROWS * M);

shared uint row_codes[CODE_WORDS > ROWS * TOKENS ? CODE_WORDS : ROWS * TOKENS];  // At last the sums.
shared uint token_codes[TOKENS * STRIDE];
shared float row_scales[DEPTH * ROWS], row_min_scales[DEPTH * ROWS];
shared float token_scales[DEPTH * TOKENS], token_min_products[DEPTH * TOKENS];

uint own_row;
uint own_token;

void put_row_codes(uint at, uint codes, int step, int least, bool is_low) {
  if (HAS_HALVES) {
    row_codes[at] = is_low ? codes : 0;
    row_codes[at + ROWS * STRIDE] = is_low ? 0 : codes;
    return;
  }
  const ivec4 stepped = step * signed_bytes(codes);
  row_codes[at] = PLANES == 1 ? codes : packed_bytes(stepped & 127);
  if (PLANES > 1) row_codes[at + ROWS * STRIDE] = packed_bytes(stepped >> 7);
  if (PLANES > 2) row_codes[at + 2 * ROWS * STRIDE] = packed_bytes(ivec4(-least));
}

void load_tiles(uint first, uint runs) {
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < runs * ROWS; i += THREADS) {
    const WeightRun w = weight_run(matrix, first_row + i % ROWS, first + i / ROWS);
    const uint at = i % ROWS * STRIDE + 8 * (i / ROWS);
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      put_row_codes(at + j, w.low[j], w.steps.x, w.mins.x, true);
      put_row_codes(at + j + 4, w.high[j], w.steps.y, w.mins.y, false);
    }
    row_scales[i] = w.scales.x;
    row_min_scales[i] = w.scales.y;
  }
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < runs * TOKENS; i += THREADS) {
    const InputRun x = input_run(tile_input(i % TOKENS), first + i / TOKENS);
    const uint at = i % TOKENS * STRIDE + 8 * (i / TOKENS);
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      token_codes[at + j] = x.low[j];
      token_codes[at + j + 4] = x.high[j];
    }
    token_scales[i] = x.scale;
    token_min_products[i] = float(-x.sums.x - x.sums.y);
  }
}

// A stride of 0 spreads a scale along its row or column, so no layout of the elements is assumed.
Floats with_term(Floats sums, Integers low, Integers high, Integers mins, uint row, uint token) {
  if (SCALING >= TWO_STEPS) {
    [[unroll]] for (uint e = 0; e < length_of(low); ++e) low[e] += 128 * high[e];
  }
  const Floats products = Floats(low);
  Floats min_products = Floats(mins);
  Floats scales, min_scales = Floats(0), x_scales;
  coopMatLoadNV(scales, row_scales, row, 0, true);
  coopMatLoadNV(x_scales, token_scales, token, 0, false);
  if (has_mins()) coopMatLoadNV(min_scales, row_min_scales, row, 0, true);
  if (HAS_HALVES) {
    min_products = Floats(high);
    coopMatLoadNV(min_scales, row_min_scales, row, 0, true);
  }
  if (SMALL_MINS != 0) coopMatLoadNV(min_products, token_min_products, token, 0, false);
  [[unroll]] for (uint e = 0; e < length_of(sums); ++e) {
    sums[e] = add_term(sums[e], term_of(vec2(scales[e], min_scales[e]), x_scales[e], vec2(products[e], min_products[e])));
  }
  return sums;
}

void main() {
  if (!start_tile()) return;
  own_row = gl_SubgroupID % ROW_GROUPS * OWN_ROWS * M;
  own_token = gl_SubgroupID / ROW_GROUPS * OWN_TOKENS * N;
  Floats sums[OWN];
  Integers products[3 * OWN];  // By plane, row and token.
  [[unroll]] for (uint i = 0; i < OWN; ++i) sums[i] = Floats(0);
  [[unroll]] for (uint i = 0; i < 3 * OWN; ++i) products[i] = Integers(0);
  [[dont_unroll]] for (uint first = 0; first < p.runs; first += DEPTH) {
    const uint runs = min(DEPTH, p.runs - first);
    load_tiles(first, runs);
    barrier();
    [[dont_unroll]] for (uint own = 0; own < runs; ++own) {
      [[dont_unroll]] for (uint word = 8 * own; word < 8 * own + 8; word += K / 4) {
        icoopmatNV<8, gl_ScopeSubgroup, M, K> w;
        icoopmatNV<8, gl_ScopeSubgroup, K, N> x[OWN_TOKENS];
        [[unroll]] for (uint t = 0; t < OWN_TOKENS; ++t) {
          coopMatLoadNV(x[t], token_codes, (own_token + t * N) * STRIDE + word, STRIDE, true);
        }
        [[unroll]] for (uint i = 0; i < PLANES * OWN_ROWS; ++i) {
          coopMatLoadNV(w, row_codes, (i / OWN_ROWS * ROWS + own_row + i % OWN_ROWS * M) * STRIDE + word, STRIDE, false);
          [[unroll]] for (uint t = 0; t < OWN_TOKENS; ++t) {
            products[i * OWN_TOKENS + t] = coopMatMulAddNV(w, x[t], products[i * OWN_TOKENS + t]);
          }
        }
      }
      if ((first + own + 1) % RUNS_IN_TERM != 0) continue;
      [[unroll]] for (uint i = 0; i < OWN; ++i) {
        sums[i] = with_term(sums[i], products[i], products[OWN + i], products[2 * OWN + i],
                            own * ROWS + own_row + i / OWN_TOKENS * M, own * TOKENS + own_token + i % OWN_TOKENS * N);
      }
      [[unroll]] for (uint i = 0; i < PLANES * OWN; ++i) products[i] = Integers(0);
    }
    barrier();
  }
  [[unroll]] for (uint i = 0; i < OWN; ++i) {
    const uint at = (own_token + i % OWN_TOKENS * N) * ROWS + own_row + i / OWN_TOKENS * M;
    coopMatStoreNV(sums[i], row_codes, at, ROWS, true);
  }
  barrier();
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < ROWS * TOKENS; i += THREADS) {
    finish_in_tile(i % ROWS, i / ROWS, uintBitsToFloat(row_codes[i]));
  }
}
