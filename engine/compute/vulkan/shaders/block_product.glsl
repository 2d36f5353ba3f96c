// definition::accumulate on blocks of 8-bit activations, as quantize.comp lays them out. Integer
// products are exact, so they may be taken in any order; only the fmas form a chain.
#if VARIANT >= 3
#extension GL_EXT_spirv_intrinsics : require
#endif
#define INTEGER_PRODUCTS
#include "product.glsl"
#include "input_run.glsl"

const bool WIDE = RUNS_IN_BLOCK == 8;
const uint RUNS_IN_TERM = WIDE ? 8 : 1;  // That are summed as integers.

// 1 if blocks of 32 have mins. Without && and ||, for which glslc emits invalid code in constants.
const uint SMALL_MINS = SCALING == BY_BLOCK ? (RUNS_IN_BLOCK == 1 ? 1 : 0) : 0;
const uint TWO_FMAS = HAS_HALVES ? 1 : SMALL_MINS;  // For a run.

bool has_mins() { return SCALING >= STEP_AND_MIN ? true : SMALL_MINS != 0; }

#if VARIANT >= 3
// OpSDot, which not every glslc has a name for.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int packed_dot(uint a, uint b, spirv_literal int format);

int dot_of_bytes(uint a, uint b) { return packed_dot(a, b, 0); }
#else
int dot_of_bytes(uint a, uint b) {
  const ivec4 products = signed_bytes(a) * signed_bytes(b);
  return products.x + products.y + products.z + products.w;
}
#endif

int dot_of_bytes(uvec4 a, uvec4 b) {
  return dot_of_bytes(a.x, b.x) + dot_of_bytes(a.y, b.y) + dot_of_bytes(a.z, b.z) + dot_of_bytes(a.w, b.w);
}

struct WeightRun {
  uvec4 low;  // The signed codes of each half.
  uvec4 high;
  ivec2 steps;
  ivec2 mins;
  vec2 scales;  // Of the codes, and of the mins; or of each half.
};

WeightRun weight_run(uint matrix, uint row, uint index) {
  const Run run = run_of(matrix, row, index);
  return WeightRun(uvec4(four_codes(run, 0), four_codes(run, 1), four_codes(run, 2), four_codes(run, 3)),
                   uvec4(four_codes(run, 4), four_codes(run, 5), four_codes(run, 6), four_codes(run, 7)),
                   run.steps, run.mins, vec2(run.scale, run.min_scale));
}

InputRun input_run(uint token, uint index) {
  const uvec4 rest = inputs[token + 3 * index + 2];
  return InputRun(inputs[token + 3 * index], inputs[token + 3 * index + 1], ivec2(rest.xy), uintBitsToFloat(rest.z));
}

// The product with the codes, and that with the mins, negated; or that of each half.
ivec2 integer_products(WeightRun w, InputRun x) {
  const ivec2 dots = ivec2(dot_of_bytes(w.low, x.low), dot_of_bytes(w.high, x.high));
  if (HAS_HALVES) return dots;
  if (SCALING < TWO_STEPS) return ivec2(dots.x + dots.y, -x.sums.x - x.sums.y);
  return ivec2(w.steps.x * dots.x + w.steps.y * dots.y, -w.mins.x * x.sums.x - w.mins.y * x.sums.y);
}

// The factors of a term's fma, and those of a second one for a small block's mins or second half.
vec4 term_of(vec2 scales, float input_scale, vec2 products) {
  if (HAS_HALVES) return vec4(scales.x * input_scale, products.x, scales.y * input_scale, products.y);
  if (!WIDE) return vec4(scales.x * input_scale, products.x, scales.y, input_scale * products.y);
  const float scaled = scales.x * products.x;
  return vec4(input_scale, has_mins() ? fused(scales.y, products.y, scaled) : scaled, 0, 0);
}

float add_term(float sum, vec4 term) {
  sum = fused(term.x, term.y, sum);
  return TWO_FMAS != 0 ? fused(term.z, term.w, sum) : sum;
}
